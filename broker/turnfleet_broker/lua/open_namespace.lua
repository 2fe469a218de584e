-- The first process decides; all others are told. ARGV: format, partitions, replicas.

-- A new ACL user may use no channel. Better to fail here than halfway through a script that cannot be undone.
publish('probe', '')

local fields = {'format', 'partitions', 'min_replicas'}
for i, field in ipairs(fields) do redis.call('HSETNX', P .. 'namespace', field, ARGV[i]) end
return redis.call('HMGET', P .. 'namespace', unpack(fields))
