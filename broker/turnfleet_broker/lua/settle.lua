-- uses: lanes calls joined
-- A worker's result. ARGV: conversation, call, token, outcome, content, and any changes.
-- Answers 0 if the call had ended.
-- Three outcomes have a reason in place of content:
--
--   released    the worker has stopped running it; another may, if it can be repeated
--   declined    the worker never ran it; another may
--   not_run     the worker never ran it, and nobody shall

local c, outcome = load_conversation(ARGV[1]), ARGV[4]
local call = c and load_call(c, ARGV[2])
if not call or call.token ~= ARGV[3] then return 0 end

-- A worker can take back only its own start: one before it may well have run the call.
if (outcome == 'declined' or outcome == 'not_run') and call.started == call.token then call.started = nil end

if outcome == 'released' or outcome == 'declined' then
  reclaim_call(c, call, call.stream, ARGV[5])
elseif outcome == 'not_run' then
  stop_siblings(c, call, give_up(c, call, ARGV[5]))
else
  end_call(c, call, outcome, ARGV[5], ARGV[6])
  stop_siblings(c, call, outcome)
end
save_later(c, #c.added > 0)
return 1
