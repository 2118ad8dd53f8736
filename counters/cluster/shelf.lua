-- Version 1 of a shelf: a hash of values by name, and beside it one key for each lease.
-- KEYS[1] is the hash, or for a lease that lease's key. The reply is a list of strings.
local key, verb = KEYS[1], ARGV[1]
if verb == 'get' then
  local value = redis.call('HGET', key, ARGV[2])
  return value and {value} or {}
elseif verb == 'all' then
  return redis.call('HGETALL', key)
elseif verb == 'put' then
  redis.call('HSET', key, ARGV[2], ARGV[3])
  if ARGV[4] ~= '0' then
    redis.call('PEXPIRE', key, ARGV[4])
  end
elseif verb == 'delete' then
  redis.call('HDEL', key, ARGV[2])
elseif verb == 'lease' then
  local holder = redis.call('GET', key)
  if holder and holder ~= ARGV[2] then
    return {}
  elseif ARGV[3] == '0' then
    redis.call('PEXPIRE', key, 0)
  else
    redis.call('SET', key, ARGV[2], 'PX', ARGV[3])
  end
  return {ARGV[2]}
end
return {}
