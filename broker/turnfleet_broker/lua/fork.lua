-- uses: lanes memory
-- Builds a copy of a log under a name of its own, which expires if the caller goes away, and then puts it in place.
-- ARGV: the new conversation, an id for this fork, and one of:
--
--   'copy', the last id copied so far, entries
--   'finish', the last id, context, the two retentions, the agent, index terms, records to add
--   'abandon'

local key, staged, last = ARGV[1], P .. 'fork:' .. ARGV[2], ARGV[4]
if ARGV[3] == 'abandon' then
  redis.call('UNLINK', staged)
  return 'done'
end

local state = P .. 'state:' .. key
if redis.call('EXISTS', state) == 1 then return redis.call('HGET', state, 'fork') == ARGV[2] and 'done' or 'exists' end

local newest = redis.call('XREVRANGE', staged, '+', '-', 'COUNT', 1)[1]
newest = newest and newest[1] or START
if number_of(newest) > number_of(last) then return 'done' end  -- a repeat
if newest ~= last then return 'lost' end

if ARGV[3] == 'copy' then
  if not has_room_for(0) then return 'memory_full' end
  for i = 5, #ARGV, 2 do redis.call('XADD', staged, ARGV[i], 'r', ARGV[i + 1]) end
  redis.call('EXPIRE', staged, 600)
  return 'done'
end

redis.call('RENAME', staged, P .. 'log:' .. key)
redis.call('PERSIST', P .. 'log:' .. key)
redis.call('HSET', state, 'created', NOW, 'number', number_of(last), 'tail', last, 'fork', ARGV[2])
redis.call('HSET', state, 'context', ARGV[5], 'retention', ARGV[6], 'agent_retention', ARGV[7], 'agent', ARGV[8])
local c = load_conversation(key)
add_terms(c, ARGV[9])
for i = 10, #ARGV do append(c, ARGV[i]) end
rest(c)
save(c)
return 'done'
