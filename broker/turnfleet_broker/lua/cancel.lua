-- uses: lanes calls
-- Stops the running turn and withdraws the queued ones, or only the one that is named.
-- ARGV: conversation, turn or '', reason, an id for this request, '1' to spare the running turn.

local c, only, reason = load_conversation(ARGV[1]), ARGV[2], ARGV[3]
if not c then return -1 end
-- A repeat must not hit a turn that was sent in between.
local before = redis.call('HMGET', c.state, 'cancel:' .. ARGV[4], 'cancel')
if before[1] or before[2] == ARGV[4] then return tonumber(before[1]) or 0 end

local cancelled, inbox = 0, P .. 'inbox:' .. c.key
local joined = string.find(redis.call('HGET', c.state, 'joined') or '', ' ' .. only .. ' ', 1, true)
local named = ARGV[5] ~= '1' and c.turn ~= '' and (only == '' or only == c.turn or joined)
if named and stop_turn(c, 'cancelled', reason) then cancelled = 1 end
for _, envelope in ipairs(redis.call('LRANGE', inbox, 0, -1)) do
  local queued = open_envelope(envelope)
  if queued and (only == '' or only == queued.turn) then
    take_envelope(c, envelope, queued)
    end_turn(c, queued.turn, '{"type":"turn_ended","turn":"' .. queued.turn
      .. '","result":{"status":"cancelled","reason":' .. cjson.encode(reason) .. '}}')
    set(c, 'alarm', c.number)
    -- No coordinator may ever see this turn, so the census counts it.
    redis.call('HINCRBY', P .. 'meta', 'withdrawn:' .. (string.match(envelope, '"agent":"([^"]*)"', queued.record_at) or ''), 1)
    cancelled = cancelled + 1
  end
end
-- There are no more of the first kind than turns. Of those that found nothing, only the last is remembered.
if cancelled > 0 then set(c, 'cancel:' .. ARGV[4], cancelled) else set(c, 'cancel', ARGV[4]) end
save_and_tell(c, cancelled > 0)
return cancelled
