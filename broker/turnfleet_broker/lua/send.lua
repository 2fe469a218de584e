-- uses: lanes calls memory
-- Accepts a turn. Its id comes from the idempotency key, so a repeat finds it already there.
-- ARGV: conversation, envelope, agent, what to do if it is busy, limit per conversation, limit per partition.
-- A person's message has 'person' for that, and is taken only after a handover. Then a starting history's records.

local key, envelope, when_busy = ARGV[1], ARGV[2], ARGV[4]
local c, queued = load_conversation(key), open_envelope(envelope)
local waiting = c and redis.call('LLEN', P .. 'inbox:' .. key) or 0
local busy = c and (c.turn ~= '' or waiting > 0)

if c and redis.call('HEXISTS', c.state, 'turn:' .. queued.turn) == 1 then return {'known'} end
if c and ARGV[7] then return {'exists'} end
if busy and when_busy == 'reject' then return {'busy'} end
if when_busy == 'person' and not (c and c.handed_over ~= '') then return {'not_handed_over'} end
if waiting >= tonumber(ARGV[5]) then return {'conversation_full'} end
if (tonumber(redis.call('HGET', P .. 'meta', 'queued:' .. queued.stream)) or 0) >= tonumber(ARGV[6]) then
  return {'namespace_full'}
end
local bytes = 0
for i = 1, #ARGV do bytes = bytes + #ARGV[i] end
if not has_room_for(bytes) then return {'memory_full'} end

c = c or create_conversation(key)
for i = 7, #ARGV do append(c, ARGV[i]) end
local tail, handed_over = c.tail, c.handed_over ~= ''
redis.call('ZADD', P .. 'conversations', NOW, key)
accept(c, 'RPUSH', envelope)
if busy or handed_over then
  -- It may not act under the context of a turn that was sent with another.
  local steers = when_busy == 'steer' and c.turn ~= '' and not handed_over
    and (queued.context == '' or queued.context == redis.call('HGET', c.state, 'context'))
  append(c, '{"type":"queued","turn":"' .. queued.turn .. '","agent":"' .. ARGV[3] .. '","steers":' .. tostring(steers)
    .. ',"handed_over":' .. tostring(handed_over) .. '}')
  if steers then set(c, 'alarm', c.number) end
end
local interrupts = when_busy == 'interrupt' and c.turn ~= '' and not handed_over
save_and_tell(c, interrupts and stop_turn(c, 'cancelled', 'a newer message interrupted the turn', true))
return {'accepted', tail}
