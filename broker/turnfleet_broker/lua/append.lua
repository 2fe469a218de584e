-- uses: lanes
-- Logs a caller's record, which must mean the same if it is logged twice. ARGV: conversation, record.

local c = load_conversation(ARGV[1])
if not c then return 0 end
append(c, ARGV[2])
save_and_tell(c, false)
return 1
