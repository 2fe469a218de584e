-- Putting work on a stream. Nobody blocks on one: a consumer that found it empty is listed as idle,
-- and each new entry wakes the one that has been idle longest. Its score then turns negative.

local GROUP = 'workers'

-- Work is suspect after two lost owners, and then runs one at a time, so later deaths are probably its own.
local SUSPECT_DEATHS, POISON_DEATHS = 2, 5

local function wake_consumer(stream)
  local idle = P .. 'idle:' .. stream
  while true do
    local consumer = redis.call('ZRANGEBYSCORE', idle, 0, '+inf', 'LIMIT', 0, 1)[1]
    if not consumer then return end
    redis.call('ZADD', idle, -NOW, consumer)
    if publish('to:' .. consumer, 'w' .. stream) > 0 then return end
    redis.call('ZREM', idle, consumer)
  end
end

local function offer(stream, ...)
  local id = redis.call('XADD', P .. stream, '*', ...)
  wake_consumer(stream)
  return id
end

-- Done entries are deleted, so that a stream's length is its load.
local function remove(stream, id)
  redis.pcall('XACK', P .. stream, GROUP, id)
  redis.call('XDEL', P .. stream, id)
end

local function fields_of(entry)
  local fields = {}
  for i = 1, #entry[2], 2 do fields[entry[2][i]] = entry[2][i + 1] end
  return fields
end
