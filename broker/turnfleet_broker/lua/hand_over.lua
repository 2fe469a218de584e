-- uses: lanes calls
-- Gives the conversation to a person, or back. ARGV: conversation, '1' or '', record, the reason for a running turn,
-- and an id, so that a repeat does not undo what another has done in between.
-- Answers 0 if there is no such conversation.

local c = load_conversation(ARGV[1])
if not c then return 0 end
if redis.call('HSETNX', c.state, 'hand:' .. ARGV[5], 1) == 0 or c.handed_over == ARGV[2] then return 1 end
set(c, 'handed_over', ARGV[2])
append(c, ARGV[3])
set(c, 'alarm', c.number)
if ARGV[2] == '' and c.turn == '' and c.phase == '' then start_idle_clock(c) end
local stopped = ARGV[2] ~= '' and c.turn ~= '' and stop_turn(c, 'cancelled', ARGV[4], true)
save_and_tell(c, stopped or c.phase == 'paused')  -- a pause holds the agent, not a person
return 1
