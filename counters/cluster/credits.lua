-- Applies one operation to a balance, once however often it is sent. Returns whether it holds, and the balance.
-- KEYS: the balances, the operation's mark. ARGV: verb, account, amount, initial balance, most accounts, most
-- credits, life of the mark in ms. The mark is 'done' or 'undone'.
local verb, account, amount = ARGV[1], ARGV[2], tonumber(ARGV[3])
local stored = tonumber(redis.call('HGET', KEYS[1], account))
local balance = stored or tonumber(ARGV[4])
local mark = redis.call('GET', KEYS[2])

local function answer(holds)
  return {holds and '1' or '0', string.format('%d', balance)}
end

local function apply(change, new_mark)
  if change ~= 0 then
    balance = math.min(math.max(0, balance + change), tonumber(ARGV[6]))
    redis.call('HSET', KEYS[1], account, string.format('%d', balance))
  end
  redis.call('SET', KEYS[2], new_mark, 'PX', ARGV[7])
  return answer(true)
end

if verb == 'read' then
  return answer(true)
elseif verb == 'refund' then -- of a debit that is known to have been made
  return apply(mark == 'undone' and 0 or amount, 'undone')
elseif verb == 'cancel' then -- of one that may have been, or may yet arrive
  return apply(mark == 'done' and amount or 0, 'undone')
elseif mark then
  return answer(mark == 'done')
elseif verb == 'add' then
  return apply(amount, 'done')
elseif balance < amount or not stored and redis.call('HLEN', KEYS[1]) >= tonumber(ARGV[5]) then
  return answer(false)
end
return apply(-amount, 'done')
