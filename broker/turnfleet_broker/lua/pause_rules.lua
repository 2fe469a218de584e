-- uses: pauses
-- Answers the partition's rules. ARGV: nothing, or 'add' or 'lift' and rules.

local pauses = P .. 'pauses'
for i = 2, #ARGV do redis.call(ARGV[1] == 'add' and 'SADD' or 'SREM', pauses, ARGV[i]) end
if ARGV[1] == 'lift' then release_held() end
return redis.call('SMEMBERS', pauses)
