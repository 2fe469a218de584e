-- The tool lists that workers have found out. ARGV: 'digests'; 'get' and a name; or 'put' or 'put_if_absent',
-- a name, a digest and the list.

local digests, lists = P .. 'toolset_digests', P .. 'toolsets'
if ARGV[1] == 'digests' then return redis.call('HGETALL', digests) end
if ARGV[1] == 'get' then return redis.call('HGET', lists, ARGV[2]) end
if ARGV[1] == 'put_if_absent' and redis.call('HEXISTS', digests, ARGV[2]) == 1 then return 0 end
redis.call('HSET', digests, ARGV[2], ARGV[3])
redis.call('HSET', lists, ARGV[2], ARGV[4])
return publish('toolsets', 'changed')
