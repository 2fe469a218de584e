-- What a conversation has besides its log. ARGV: conversation.

local f = redis.call('HMGET', P .. 'state:' .. ARGV[1], 'context', 'retention', 'agent_retention', 'agent', 'terms')
return {f[1] or '{}', f[2] or '', f[3] or '', f[4] or '', f[5] or ''}
