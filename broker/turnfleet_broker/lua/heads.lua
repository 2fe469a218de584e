-- The heartbeat of a client. ARGV: a conversation and a turn or '', for each reader.
-- Answers 'tail number' for each, or '' if it is gone.

local heads = {}
for i = 1, #ARGV, 2 do
  local f = redis.call('HMGET', P .. 'state:' .. ARGV[i], 'tail', 'number', 'turn:' .. ARGV[i + 1])
  heads[#heads + 1] = f[1] and (ARGV[i + 1] == '' or f[3]) and f[1] .. ' ' .. f[2] or ''
end
return heads
