-- Renews one node's lease. KEYS: the nodes, the changes, the ban log. ARGV: node id, fingerprint, lease in ms.
-- Returns the time in microseconds, the epoch, the live ids, how many have another fingerprint,
-- the revision of the changes, and the id of the ban log's last entry.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local stamp = string.format('%d', now)
-- A new epoch tells every node that Redis has been emptied.
redis.call('HSETNX', KEYS[1], 'epoch', stamp)
redis.call('HSET', KEYS[1], ARGV[1], stamp .. ' ' .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])

local fields, epoch, live, strangers = redis.call('HGETALL', KEYS[1]), '', {}, 0
for i = 1, #fields, 2 do
  local seen, fingerprint = string.match(fields[i + 1], '^(%d+) (.*)$')
  if fields[i] == 'epoch' then
    epoch = fields[i + 1]
  elseif seen and #fields[i] == 8 and math.abs(now - seen) < ARGV[3] * 1000 then
    live[#live + 1] = fields[i]
    strangers = strangers + (fingerprint == ARGV[2] and 0 or 1)
  else
    redis.call('HDEL', KEYS[1], fields[i])
  end
end
local last = redis.call('XREVRANGE', KEYS[3], '+', '-', 'COUNT', 1)[1]
return {stamp, epoch, table.concat(live), tostring(strangers),
  redis.call('HGET', KEYS[2], 'revision') or '', last and last[1] or ''}
