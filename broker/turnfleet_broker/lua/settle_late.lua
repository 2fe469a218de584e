-- uses: lanes
-- What became of a write that was reported as unknown; taken once, from the worker that ran it.
-- ARGV: conversation, call, token, record.

local c, late = load_conversation(ARGV[1]), 'late:' .. ARGV[2]
if not c or redis.call('HGET', c.state, late) ~= ARGV[3] then return 0 end
redis.call('HDEL', c.state, late, 'revoked:' .. ARGV[2])
append(c, ARGV[4])
save_and_tell(c, false)
return 1
