-- The first process decides; all others are told. ARGV: format, partitions, replicas.

local fields = {'format', 'partitions', 'min_replicas'}
for i, field in ipairs(fields) do redis.call('HSETNX', P .. 'namespace', field, ARGV[i]) end
return redis.call('HMGET', P .. 'namespace', unpack(fields))
