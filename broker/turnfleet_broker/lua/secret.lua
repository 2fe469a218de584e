-- The namespace's secret. The first process decides; all others are told. ARGV: a proposal.

redis.call('HSETNX', P .. 'namespace', 'secret', ARGV[1])
return redis.call('HGET', P .. 'namespace', 'secret')
