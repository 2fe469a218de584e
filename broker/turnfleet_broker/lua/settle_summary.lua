-- uses: lanes
-- A background summary, taken once and only if it is the one that was asked for last.
-- ARGV: conversation, the summary's id, record.

local c = load_conversation(ARGV[1])
if not c or redis.call('HGET', c.state, 'summary') ~= ARGV[2] then return 0 end
append(c, ARGV[3])
set(c, 'summary', '')
set(c, 'alarm', c.number)  -- a result must not be decided without its cost
save_and_tell(c, false)
return 1
