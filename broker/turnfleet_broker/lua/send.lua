-- uses: lanes
-- Accepts a turn. Its id comes from the idempotency key, so a repeat finds it already there.
-- ARGV: conversation, turn, stream, envelope, limit per conversation, limit per partition.

local key, turn, stream, envelope = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local state, inbox = P .. 'state:' .. key, P .. 'inbox:' .. key

if redis.call('HEXISTS', state, 'turn:' .. turn) == 1 then return {'known'} end
if redis.call('LLEN', inbox) >= tonumber(ARGV[5]) then return {'conversation_full'} end
if (tonumber(redis.call('HGET', P .. 'meta', 'queued:' .. stream)) or 0) >= tonumber(ARGV[6]) then
  return {'namespace_full'}
end
local memory = redis.call('INFO', 'memory')
local most = tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
if most > 0 and string.match(memory, '\nused_memory:(%d+)') + #envelope > 0.8 * most then return {'memory_full'} end

local c = load_conversation(key)
if not c then
  redis.call('HSET', state, 'created', NOW, 'number', 0, 'tail', START)
  c = load_conversation(key)
end
redis.call('RPUSH', inbox, envelope)
redis.call('HINCRBY', P .. 'meta', 'queued:' .. stream, 1)
redis.call('ZADD', P .. 'conversations', NOW, key)
redis.call('ZREM', P .. 'expiry', key)
set(c, 'turn:' .. turn, 'queued')
if c.phase == '' and c.turn == '' then enqueue(c, stream) end
save(c)
return {'accepted', c.tail}
