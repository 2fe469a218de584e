-- uses: lanes calls memory receipts joined
-- Accepts a turn. Its id comes from the idempotency key, so a repeat finds it already there.
-- ARGV: conversation, envelope, agent, what to do if it is busy, limit per conversation, limit per partition,
-- index terms, a stream for the result or '', a relay's receipt or '', and a starting history's records.
-- A person's message has 'person' for what to do, and is taken only after a handover.

local MOST_LABELS = 100

local key, envelope, when_busy = ARGV[1], ARGV[2], ARGV[4]
local c, queued = load_conversation(key), open_envelope(envelope)
local waiting = c and redis.call('LLEN', P .. 'inbox:' .. key) or 0
local waits = c and (c.turn ~= '' or waiting > 0)
local handed_over = c and c.handed_over ~= '' or false

-- The agent is not at work while a person has the conversation, or while it is only being closed as idle.
local function agent_is_busy()
  if not waits or handed_over then return false end
  if c.turn ~= '' then return waiting > 0 or not string.find(c.turn, '^idle%-') end
  return waiting > 1 or not string.find(redis.call('LINDEX', P .. 'inbox:' .. key, 0), '^idle%-')
end
if when_busy ~= 'queue' and when_busy ~= 'person' and not agent_is_busy() then when_busy = 'queue' end

if has_receipt(ARGV[9]) or c and redis.call('HEXISTS', c.state, 'turn:' .. queued.turn) == 1 then
  give_receipt(ARGV[9])
  return {'known'}
end
if c and ARGV[10] then return {'exists'} end
if when_busy == 'reject' then return {'busy'} end
if when_busy == 'person' and not handed_over then return {'not_handed_over'} end
if waiting >= tonumber(ARGV[5]) then return {'conversation_full'} end
if (tonumber(redis.call('HGET', P .. 'meta', 'queued:' .. queued.stream)) or 0) >= tonumber(ARGV[6]) then
  return {'namespace_full'}
end
if c and string.find(ARGV[7], 'label:', 1, true) then
  local terms, count = {}, 0
  for term in string.gmatch((redis.call('HGET', c.state, 'terms') or '') .. ' ' .. ARGV[7], '%S+') do
    if not terms[term] and string.find(term, '^label:') then terms[term], count = true, count + 1 end
  end
  if count > MOST_LABELS then return {'too_many_labels', MOST_LABELS} end
end
local bytes = 0
for i = 1, #ARGV do bytes = bytes + #ARGV[i] end
if not has_room_for(bytes) then return {'memory_full'} end

c = c or create_conversation(key)
give_receipt(ARGV[9])
for i = 10, #ARGV do append(c, ARGV[i]) end
local tail = c.tail
add_terms(c, ARGV[7])
if ARGV[3] ~= '' then set(c, 'agent', ARGV[3]) end
if ARGV[8] ~= '' then set(c, 'reply:' .. queued.turn, ARGV[8]) end
accept(c, 'RPUSH', envelope)
if waits or handed_over then
  -- It may not act under the context of a turn that was sent with another.
  local steers = when_busy == 'steer' and c.turn ~= ''
    and (queued.context == '' or queued.context == redis.call('HGET', c.state, 'context'))
  append(c, '{"type":"queued","turn":"' .. queued.turn .. '","agent":"' .. ARGV[3] .. '","steers":' .. tostring(steers)
    .. ',"handed_over":' .. tostring(handed_over) .. '}')
  if steers then set(c, 'alarm', c.number) end
end
local interrupts = when_busy == 'interrupt' and c.turn ~= ''
save_and_tell(c, interrupts and stop_turn(c, 'cancelled', 'a newer message interrupted the turn', true))
return {'accepted', tail}
