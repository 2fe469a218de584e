-- uses: calls pauses
-- A conversation and its working sub-agents at one moment, but for their logs, which only grow. ARGV: conversation.
-- Answers a `_Stored` for each.

local function without_snapshot(c)
  local flat = {}
  for _, field in ipairs(redis.call('HKEYS', c.state)) do
    if field ~= 'snapshot' then flat[#flat + 1] = {field, redis.call('HGET', c.state, field)} end
  end
  return flat
end

local found = {}

local function visit(c)
  local calls, working = {}, {}
  for i, call in ipairs(open_calls(c)) do
    local entry = call.entry ~= '' and redis.call('XRANGE', P .. call.stream, call.entry, call.entry)[1]
    calls[i] = {cjson.encode(call), entry and fields_of(entry).record or ''}
    working[#working + 1] = call.child and load_conversation(call.child)
  end
  found[#found + 1] = {
    c.key, without_snapshot(c), redis.call('LRANGE', P .. 'inbox:' .. c.key, 0, -1), calls,
    redis.call('HVALS', P .. 'asks:' .. c.key), redis.call('HGETALL', P .. 'assets:' .. c.key),
    redis.call('SMEMBERS', P .. 'children:' .. c.key), is_paused(c) and 1 or 0,
    redis.call('ZSCORE', P .. 'timers', c.key), redis.call('ZSCORE', P .. 'expiry', c.key),
  }
  for _, child in ipairs(working) do visit(child) end
end

local c = load_conversation(ARGV[1])
if c then visit(c) end
return found
