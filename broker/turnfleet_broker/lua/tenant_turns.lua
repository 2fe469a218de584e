-- Grants to run, which expire. ARGV: tenant, its cap, for how many ms, 'take', 'renew' or 'free', claims.
-- A renewal brings back a grant that has lapsed, since its turn is running all the same.
-- Answers how many more may run, or -1 if the claim was refused.

local running, cap = P .. 'running:' .. ARGV[1], tonumber(ARGV[2])
redis.call('ZREMRANGEBYSCORE', running, '-inf', NOW)
for i = 5, #ARGV do
  if ARGV[4] == 'free' then
    redis.call('ZREM', running, ARGV[i])
  elseif ARGV[4] == 'renew' or redis.call('ZSCORE', running, ARGV[i]) or redis.call('ZCARD', running) < cap then
    redis.call('ZADD', running, NOW + ARGV[3], ARGV[i])
  else
    return -1
  end
end
redis.call('PEXPIRE', running, ARGV[3])
return math.max(0, cap - redis.call('ZCARD', running))
