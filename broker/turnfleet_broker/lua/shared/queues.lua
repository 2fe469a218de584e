-- uses: streams
-- How much waits in a stream, and since when. The cost does not grow with either.

local LANES_LOOKED_AT = 16

-- Tenants take turns, so a conversation may be older than every ticket. The lanes at the front have waited longest.
local function oldest_in_lanes(stream)
  local oldest = NOW
  for _, tenant in ipairs(redis.call('LRANGE', P .. 'ring:' .. stream, 0, LANES_LOOKED_AT - 1)) do
    local lane = P .. 'lane:' .. stream .. ':' .. tenant
    -- Turns that have started are scored far in the past, to go first. Their tickets speak for them.
    local first_new = redis.call('ZRANGEBYSCORE', lane, NOW - 5e11, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    oldest = math.min(oldest, tonumber(first_new) or NOW)
  end
  return oldest
end

-- {queued, running, ms that the oldest of the queued has waited}
local function measure_queue(stream)
  local length = redis.call('XLEN', P .. stream)
  if length == 0 then return {0, 0, 0} end
  local pending = redis.pcall('XPENDING', P .. stream, GROUP)
  local running = math.min(length, pending[1] or 0)
  if running == length then return {0, running, 0} end
  -- Entries are taken in order and deleted when done, so all after the last pending one are queued.
  local first = redis.call('XRANGE', P .. stream, running > 0 and '(' .. pending[3] or '-', '+', 'COUNT', 1)[1]
  local since = first and tonumber(string.match(first[1], '^%d+')) or NOW
  return {length - running, running, NOW - math.min(since, oldest_in_lanes(stream))}
end
