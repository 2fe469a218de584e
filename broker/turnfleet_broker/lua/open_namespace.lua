-- The first process decides; all others are told. ARGV: format, partitions, replicas; or nothing, only to look.

-- A new ACL user may use no channel. Better to fail here than halfway through a script that cannot be undone.
publish('probe', '')

local fields = {'format', 'partitions', 'min_replicas'}
for i, value in ipairs(ARGV) do redis.call('HSETNX', P .. 'namespace', fields[i], value) end
return redis.call('HMGET', P .. 'namespace', unpack(fields))
