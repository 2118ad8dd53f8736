-- Takes one node's reports into the cluster's counts. Times are in microseconds.
-- KEYS: one for each report. ARGV: the round, the live nodes' ids, the reports. See counts.go for their forms.
local BUCKET, FIXED, INTERVAL, SLIDING, GAUGE = 1, 2, 3, 4, 5
local TALLY = 2 ^ 27
local HEAD, WRITER, MAX_WRITERS = 32, 14, 256
local GAUGE_ENTRY, GAUGE_LIFE = 24, 60e6
local CLOCK_STEP = 2e6 -- a value written this far in the future is from before the clock was set back
local min, max, floor, ceil = math.min, math.max, math.floor, math.ceil
local pack, unpack, find, sub = struct.pack, struct.unpack, string.find, string.sub

local now, age, late, linger, lease, node = unpack('<dddddc8', ARGV[1])
local live = ARGV[2]
local nodes = max(1, #live / 8)

local function signed(difference)
  return (difference + TALLY / 2) % TALLY - TALLY / 2
end

local function locate(list, id, from, stride)
  local at = find(list, id, from, true)
  while at and (at - from) % stride ~= 0 do
    at = find(list, id, at + 1, true)
  end
  return at
end

local function read(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'table' and not find(value.err, 'WRONGTYPE', 1, true) then
    value = redis.call('GET', key) -- fails the script: only something else's value may be taken for none
  end
  return type(value) == 'string' and value or ''
end

local function write(key, value, life)
  redis.call('SET', key, value, 'PX', string.format('%d', max(1, ceil(life / 1000))))
end

-- A gauge is a list of (node, count, time of that count).
-- Returns the sum over the other nodes, this node's count, and whether it granted what was asked.
local function gauge(key, count, time, ask, capacity)
  local value, kept, others, busy = read(key), {}, 0, false
  for at = 1, #value - GAUGE_ENTRY + 1, GAUGE_ENTRY do
    local id, held, since = unpack('<c8dd', value, at)
    if id == node then
      if since >= time and since < time + CLOCK_STEP then
        count, time = held, since
      end
    elseif now - since < GAUGE_LIFE then
      kept[#kept + 1] = sub(value, at, at + GAUGE_ENTRY - 1)
      busy = busy or held > 0
      if now - since < lease or locate(live, id, 1, 8) then
        others = others + held
      end
    end
  end
  local granted = (ask > 0 and count + others < capacity) and 1 or 0
  count = count + granted
  write(key, pack('<c8dd', node, count, time) .. table.concat(kept), (busy or count > 0) and GAUGE_LIFE or linger)
  return others, count, granted
end

-- Returns the time at which the bucket is full, and whether it granted what was asked.
local function bucket(full, delta, lost, ask, interval, capacity, view)
  local was_full, from = full < now, now - age
  if late > 0 then
    -- Most of what was admitted during an outage has been refilled since.
    delta, from = min(delta, max(0, floor((view - now) / interval))), now
  end
  if delta > 0 then
    full = max(full, from) + delta * interval
  end
  -- Only the node knows when a full bucket was first drawn on.
  if lost or was_full then
    full = max(full, view)
  end
  full = min(full, now + (2 * capacity + nodes) * interval)
  if ask > 0 then
    local after = max(full, now) + interval
    if after > now + capacity * interval + min(interval / 2, 100) then
      return full, 0
    end
    return after, 1
  end
  return full + ask * interval, 0
end

local function advance(shape, period, refill, start, count, previous, to)
  local periods = floor((to - start) / period)
  if periods < 1 then
    return start, count, previous
  end
  start = start + periods * period
  if shape == INTERVAL then
    return start, max(0, count - periods * refill), 0
  end
  return start, 0, (shape == SLIDING and periods == 1) and count or 0
end

local replies, at = {}, 1
for i, key in ipairs(KEYS) do
  local shape, ask, strict, writer, period, tick, leeway, capacity, refill, own, confirmed, vtime, vcount, vprevious
  shape, ask, strict, writer, period, tick, leeway, capacity, refill, own, confirmed, vtime, vcount, vprevious, at =
    unpack('<BbBc10dddddddddd', ARGV[3], at)
  if shape == GAUGE then
    local others, count, granted = gauge(key, vcount, vtime, ask, capacity)
    replies[i] = pack('<ddddd', now, others, count, 0, granted)
  else
    -- A count is (time written, time, count, previous count), and a list of (writer, its admissions included).
    local value = read(key)
    local written, time, count, previous, writers = 0, 0, 0, 0, ''
    if #value >= HEAD and (#value - HEAD) % WRITER == 0 and unpack('<d', value) < now + CLOCK_STEP then
      written, time, count, previous = unpack('<dddd', value)
      writers = sub(value, HEAD + 1)
    end
    local seen, lost = confirmed, confirmed ~= 0 or strict > 0
    local found = locate(writers, writer, 1, WRITER)
    if found then
      local stored = unpack('<I4', writers, found + 10)
      lost = signed(stored - confirmed) < 0
      seen = lost and confirmed or stored
      writers = sub(writers, 1, found - 1) .. sub(writers, found + WRITER)
    end
    local delta = max(0, signed(own - seen))
    seen = (seen + delta) % TALLY

    -- Where Redis has lost what it once confirmed, the node's view is a floor: it counts nothing twice.
    local granted, ends = 0, 0
    if shape == BUCKET then
      time, granted = bucket(time, delta, lost, ask, period, capacity, vtime)
      ends = max(time, now) + linger
    else
      local viewed = vcount + vprevious > 0
      time, count, previous =
        advance(shape, period, refill, time, count, previous, viewed and max(now, vtime + leeway) or now)
      if count + previous == 0 then
        time = viewed and vtime or now
      end
      local recent = min(delta, vcount)
      if shape ~= INTERVAL and vtime < time - period / 2 then
        -- The node's window is the one that has just ended here.
        if shape == SLIDING then
          previous = max(previous + recent, lost and vcount or 0)
        end
      else
        count, previous = count + recent, previous + min(delta - recent, vprevious)
        if lost then
          count, previous = max(count, vcount), max(previous, vprevious)
        end
      end
      if shape == INTERVAL then
        count = min(count, 2 * capacity + nodes)
      end
      if ask < 0 then
        count = max(0, count - 1)
      elseif ask > 0 and count + floor(previous * max(0, period - tick - max(0, now - time)) / period) < capacity then
        count, granted = count + 1, 1
      end
      ends = time + period * (shape == SLIDING and 2 or shape == INTERVAL and ceil(count / refill) or 1)
    end
    value = pack('<ddddc10I4', max(written, now), time, count, previous, writer, seen)
    write(key, value .. sub(writers, 1, (MAX_WRITERS - 1) * WRITER), ends - now)
    replies[i] = pack('<ddddd', time, count, previous, seen, granted)
  end
end
return table.concat(replies)
