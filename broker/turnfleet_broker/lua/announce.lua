-- Says what a worker offers. ARGV: for how many ms, then the offers.
-- An offer that has run out is remembered for a week, so that a fleet scaled to zero still knows its agents.

for i = 2, #ARGV do redis.call('ZADD', P .. 'offers', 'GT', NOW + ARGV[1], ARGV[i]) end
return redis.call('ZREMRANGEBYSCORE', P .. 'offers', '-inf', NOW - 7 * 86400000)
