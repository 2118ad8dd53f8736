-- Merges records into the operator's changes, and returns all fields and values.
-- KEYS: the changes. ARGV: a new revision, the time before which a record must have ended to be dropped,
-- and pairs of id and record. A record is "version until value", the times in 16 digits; the greater text wins.
local function after(a, b) -- by bytes, since Lua's own order follows the server's locale
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then
      return a:byte(i) > b:byte(i)
    end
  end
  return #a > #b
end

local changed = false
for i = 3, #ARGV, 2 do
  if after(ARGV[i + 1], redis.call('HGET', KEYS[1], ARGV[i]) or '') then
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
    changed = true
  end
end
if changed then
  redis.call('HSET', KEYS[1], 'revision', ARGV[1])
end

local fields, reply = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #fields, 2 do
  local ends = tonumber(string.match(fields[i + 1], '^%d+ (%d+) ') or '0')
  if ends > 0 and ends < tonumber(ARGV[2]) then
    redis.call('HDEL', KEYS[1], fields[i])
  else
    reply[#reply + 1] = fields[i]
    reply[#reply + 1] = fields[i + 1]
  end
end
return reply
