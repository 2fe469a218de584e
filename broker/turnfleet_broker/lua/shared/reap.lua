-- uses: streams guard
-- ARGV: stream, lease in ms, until when leases may be ended. Answers how many entries were reclaimed.

local stream, lease = ARGV[1], tonumber(ARGV[2])
local consumers = P .. 'consumers:' .. stream

local function forget_dead_consumers(leases)
  for name, consumer in pairs(leases) do
    if NOW - consumer.seen > 2 * consumer.lease and #redis.call('XPENDING', P .. stream, GROUP, '-', '+', 1, name) == 0 then
      redis.call('XGROUP', 'DELCONSUMER', P .. stream, GROUP, name)
      redis.call('HDEL', consumers, name)
      redis.call('ZREM', P .. 'idle:' .. stream, name)
    end
  end
end

local function reap(reclaim)
  local reclaimed = 0
  -- Every process asks, and one of them looks.
  if NOW <= tonumber(ARGV[3]) and redis.call('SET', P .. 'swept:' .. stream, 1, 'NX', 'PX', math.ceil(lease / 8)) then
    local expired = redis.pcall('XPENDING', P .. stream, GROUP, 'IDLE', lease, '-', '+', 5000)
    if not expired.err then
      local leases, flat = {}, redis.call('HGETALL', consumers)
      for i = 1, #flat, 2 do leases[flat[i]] = cjson.decode(flat[i + 1]) end
      for _, pending in ipairs(expired) do
        local owner = leases[pending[2]]
        if not owner or pending[3] >= tonumber(owner.lease) then
          guarded(stream, pending[1], reclaim)
          reclaimed = reclaimed + 1
        end
      end
      forget_dead_consumers(leases)
    end
  end
  return reclaimed
end
