-- uses: streams guard
-- ARGV: stream, consumer, how many takes the consumer has made, free slots, lease in ms.
-- Answers {ms until it should take again or -1 to wait for a hint, claims, now}.

local stream, consumer, number = ARGV[1], ARGV[2], tonumber(ARGV[3])
local token = consumer .. '.' .. ARGV[3]
local SHARE_MS = 50

local function read_new(count)
  local read = redis.pcall('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', P .. stream, '>')
  if read and read.err then
    redis.call('XGROUP', 'CREATE', P .. stream, GROUP, 0, 'MKSTREAM')
    read = redis.call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', P .. stream, '>')
  end
  return read and read[1] and read[1][2] or {}
end

local function waiting()
  local pending = redis.pcall('XPENDING', P .. stream, GROUP)
  return redis.call('XLEN', P .. stream) - (pending[1] or 0)
end

local function take_new(free)
  local idle = P .. 'idle:' .. stream
  redis.call('ZREM', idle, consumer)
  if free == 0 then
    if waiting() > 0 then wake_consumer(stream) end  -- the hint that woke this one goes to another
    return {}, 0
  end
  -- Leave a share for those who were woken a moment ago, so that a batch spreads.
  local others = redis.call('ZCOUNT', idle, '-inf', SHARE_MS - NOW)
  local count = others == 0 and free or math.max(1, math.min(free, math.ceil(waiting() / (others + 1))))
  local entries = read_new(count)
  if #entries == free then return entries, 0 end
  redis.call('ZADD', idle, NOW + clock[2] % 1000 / 1000, consumer)
  return entries, #entries == count and SHARE_MS or -1
end

-- `claim` must give the same answer for an entry that it has already claimed with this token:
-- a take whose answer was lost is sent again.
local function take(claim)
  local consumers = P .. 'consumers:' .. stream
  local last = cjson.decode(redis.call('HGET', consumers, consumer) or '{"number":0}')
  local entries, again, ids, claims = {}, 0, {}, {}
  if number < last.number then return {0, claims, NOW} end
  if number == last.number then
    for _, id in ipairs(last.ids) do entries[#entries + 1] = redis.call('XRANGE', P .. stream, id, id)[1] end
  else
    entries, again = take_new(tonumber(ARGV[4]))
  end
  for i, entry in ipairs(entries) do
    ids[i] = entry[1]
    claims[#claims + 1] = guarded(stream, entry[1], claim, fields_of(entry))
  end
  redis.call('HSET', consumers, consumer, cjson.encode({number = number, ids = ids, lease = ARGV[5], seen = NOW}))
  return {again, claims, NOW}
end
