-- uses: lanes approvals
-- ARGV: conversation, call, 'approved' or 'denied', record. Answers the answer that stands, or '' if none was asked for.

local c = load_conversation(ARGV[1])
if not c then return '' end
if answer_approval(c, ARGV[2], ARGV[3], ARGV[4]) then save_and_tell(c, true) end
return redis.call('HGET', c.state, 'answer:' .. ARGV[2]) or ''
