-- uses: lanes calls
-- A worker's result. ARGV: conversation, call, token, outcome, content.
-- The outcome 'released' gives the call back, with the reason as content. Answers 0 if the call had ended.

local c, outcome = load_conversation(ARGV[1]), ARGV[4]
local call = c and load_call(c, ARGV[2])
if not call or call.token ~= ARGV[3] then return 0 end

if outcome == 'released' then
  reclaim_call(c, call, call.stream, ARGV[5])
else
  end_call(c, call, outcome, ARGV[5])
  stop_siblings(c, call, outcome)
end
save_and_tell(c, #c.added > 0)
return 1
