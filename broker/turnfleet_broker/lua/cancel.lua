-- uses: lanes calls
-- Stops the running turn and withdraws the queued ones, or only the one that is named.
-- ARGV: conversation, turn or '', reason, an id for this request.

local c, only, reason = load_conversation(ARGV[1]), ARGV[2], ARGV[3]
if not c then return -1 end
-- A repeat must not hit a turn that was sent in between.
local before = redis.call('HMGET', c.state, 'cancel', 'cancelled')
if before[1] == ARGV[4] then return tonumber(before[2]) end

local cancelled, inbox = 0, P .. 'inbox:' .. c.key
if c.turn ~= '' and (only == '' or only == c.turn) and stop_turn(c, 'cancelled', reason) then cancelled = 1 end
for _, envelope in ipairs(redis.call('LRANGE', inbox, 0, -1)) do
  local queued = open_envelope(envelope)
  if queued and (only == '' or only == queued.turn) then
    local previous = c.tail
    append(c, '{"type":"turn_ended","turn":"' .. queued.turn .. '","result":{"status":"cancelled","reason":'
      .. cjson.encode(reason) .. '}}')
    redis.call('HSET', c.state, 'turn:' .. queued.turn, previous .. ' ' .. c.tail)
    redis.call('LREM', inbox, 1, envelope)
    redis.call('HINCRBY', P .. 'meta', 'queued:' .. queued.stream, -1)
    if queued.retention ~= '' then redis.call('HSET', c.state, 'retention', queued.retention) end
    cancelled = cancelled + 1
  end
end
set(c, 'cancel', ARGV[4])
set(c, 'cancelled', cancelled)
save_and_tell(c, cancelled > 0)
return cancelled
