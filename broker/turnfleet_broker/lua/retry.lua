-- uses: lanes memory
-- Accepts a turn in place of one that has failed, unless the conversation has gone on since.
-- ARGV: conversation, when it was created, the turn that failed, envelope, a record to log first or ''.
-- Answers 'accepted', 'moved_on' or 'memory_full'.

local c, envelope = load_conversation(ARGV[1]), ARGV[4]
if not c or c.created ~= ARGV[2] then return 'moved_on' end
if redis.call('HEXISTS', c.state, 'turn:' .. open_envelope(envelope).turn) == 1 then return 'accepted' end  -- a repeat
if c.listed ~= 'failed' or c.handed_over ~= '' or redis.call('HGET', c.state, 'last') ~= ARGV[3] then return 'moved_on' end
if not has_room_for(#envelope) then return 'memory_full' end
if ARGV[5] ~= '' then append(c, ARGV[5]) end
accept(c, 'RPUSH', envelope)
save(c)
return 'accepted'
