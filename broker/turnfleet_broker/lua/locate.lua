-- uses: conversation
-- Where a conversation stands, and one of its turns. ARGV: conversation, turn, and '1' for a new listener.
-- Answers {created, tail, the entry before the turn or 'queued', the number and record of its end},
-- as far as they exist.

local c = load_conversation(ARGV[1])
if not c then return {} end
local span = redis.call('HGET', c.state, 'turn:' .. ARGV[2])
if not span then return {c.created, c.tail} end
if ARGV[3] == '1' and span == 'queued' and c.phase == 'paused' then  -- it is to start with the reason for the wait
  return {c.created, redis.call('HGET', c.state, 'before_pause') or c.tail, span}
end
local before, last = string.match(span, '^(%S+) ?(%S*)')
local ending = last ~= '' and redis.call('XRANGE', P .. 'log:' .. c.key, last, last)[1]
if not ending then return {c.created, c.tail, before} end
return {c.created, c.tail, before, number_of(last), ending[2][2]}
