-- The conversations of a conversation's own sub-agents, and of its errands. ARGV: conversation.

return redis.call('SMEMBERS', P .. 'children:' .. ARGV[1])
