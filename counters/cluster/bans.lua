-- Appends entries to the log of automatic bans and pardons, and returns those after a cursor as id, entry, id, ...
-- KEYS: the log. ARGV: the cursor or '', how many to return, how long to keep the log in ms, the entries.
local MAX_ENTRIES = 200000 -- past this the oldest go, and a node that joins later does not learn of them
for i = 4, #ARGV do
  redis.call('XADD', KEYS[1], 'MAXLEN', '~', MAX_ENTRIES, '*', 'e', ARGV[i])
end
if #ARGV > 3 and redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
local reply = {}
if tonumber(ARGV[2]) > 0 then
  for _, entry in ipairs(redis.call('XRANGE', KEYS[1], ARGV[1] == '' and '-' or '(' .. ARGV[1], '+', 'COUNT', ARGV[2])) do
    reply[#reply + 1] = entry[1]
    reply[#reply + 1] = entry[2][2]
  end
end
return reply
