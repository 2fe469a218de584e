-- uses: queues
-- What a partition holds, for the operator. ARGV: streams, then '', then states.
-- Answers {a measure of each stream, a count of each state, queued turns, dead letters, dropped ones,
-- {gate, who waits there, ...}}.

local queues, states, gates, queued = {}, nil, {}, 0
for _, name in ipairs(ARGV) do
  if states then
    states[#states + 1] = redis.call('ZCARD', P .. 'index:state:' .. name)
  elseif name == '' then
    states = {}
  else
    queues[#queues + 1] = measure_queue(name)
    queued = queued + (tonumber(redis.call('HGET', P .. 'meta', 'queued:' .. name)) or 0)
  end
end
for _, gate in ipairs(redis.call('SMEMBERS', P .. 'gates')) do
  gates[#gates + 1] = {gate, redis.call('ZCARD', P .. 'gate:' .. gate)}
end
local dropped = tonumber(redis.call('HGET', P .. 'meta', 'dropped_letters')) or 0
return {queues, states, queued, redis.call('XLEN', P .. 'dead'), dropped, gates}
