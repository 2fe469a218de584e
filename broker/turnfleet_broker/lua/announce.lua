-- Says what a worker offers. ARGV: for how many ms, then the offers.
-- An offer that has run out is remembered for a week, so that a fleet scaled to zero still knows its agents.

local expires = string.format('%d', NOW + ARGV[1])
for first = 2, #ARGV, 1000 do
  local scored = {}
  for i = first, math.min(first + 999, #ARGV) do scored[#scored + 1], scored[#scored + 2] = expires, ARGV[i] end
  redis.call('ZADD', P .. 'offers', 'GT', unpack(scored))
end
return redis.call('ZREMRANGEBYSCORE', P .. 'offers', '-inf', NOW - 7 * 86400000)
