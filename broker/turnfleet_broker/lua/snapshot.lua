-- Gets or sets a folded state, which only saves reading the log. ARGV: conversation, token, and one to set.

local state = P .. 'state:' .. ARGV[1]
if redis.call('HGET', state, 'token') ~= ARGV[2] then return false end
if ARGV[3] then return redis.call('HSET', state, 'snapshot', ARGV[3]) end
return redis.call('HGET', state, 'snapshot')
