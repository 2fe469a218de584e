-- uses: lanes
-- A background summary, taken once and only if a coordinator has asked for it.
-- ARGV: conversation, the summary's id, record.

local c = load_conversation(ARGV[1])
if not c or redis.call('HDEL', c.state, 'summary:' .. ARGV[2]) == 0 then return 0 end
append(c, ARGV[3])
set(c, 'alarm', c.number)  -- a result must not be decided without its cost
save_and_tell(c, false)
return 1
