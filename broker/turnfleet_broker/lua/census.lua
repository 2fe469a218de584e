-- uses: queues
-- Counts what a partition holds. ARGV: '1' for more than the streams, then the streams. Answers a `_Count` as JSON.
-- Withdrawn turns are handed to the one who asks, so that each is counted once. A lost answer loses only that count.

local count = {queues = {}}
for i = 2, #ARGV do count.queues[ARGV[i]] = measure_queue(ARGV[i]) end
if ARGV[1] ~= '1' then return cjson.encode(count) end

count.dead_letters = redis.call('XLEN', P .. 'dead')
count.conversations = {}
for _, state in ipairs({'queued', 'running', 'waiting', 'paused', 'failed', 'idle'}) do
  count.conversations[state] = redis.call('ZCARD', P .. 'index:state:' .. state)
end

local meta = redis.call('HGETALL', P .. 'meta')
for i = 1, #meta, 2 do
  local kind, name = string.match(meta[i], '^(%a+):(.*)')
  if kind == 'queued' or kind == 'withdrawn' then
    count[kind] = count[kind] or {}
    count[kind][name] = tonumber(meta[i + 1])
  end
  if kind == 'withdrawn' then redis.call('HDEL', P .. 'meta', meta[i]) end
end
return cjson.encode(count)
