-- uses: calls pauses memory
-- Puts a conversation and its sub-agents in place at once, from logs that `fork.lua` has staged.
-- ARGV: conversation, an id for this import, and a plan as JSON, which the caller has checked.
-- Answers 'done', 'exists', 'lost' or 'memory_full'.

local root, plan = load_conversation(ARGV[1]), cjson.decode(ARGV[3])
if root then return redis.call('HGET', root.state, 'import') == ARGV[2] and 'done' or 'exists' end

for _, member in ipairs(plan.members) do
  local newest = redis.call('XREVRANGE', P .. 'fork:' .. member.staged, '+', '-', 'COUNT', 1)[1]
  if (newest and newest[1] or START) ~= member.state.tail then return 'lost' end
end
if not has_room_for(#ARGV[3]) then return 'memory_full' end

local function create(member)
  local key = member.key
  if member.state.tail ~= START then
    redis.call('RENAME', P .. 'fork:' .. member.staged, P .. 'log:' .. key)
    redis.call('PERSIST', P .. 'log:' .. key)
  end
  for field, value in pairs(member.state) do redis.call('HSET', P .. 'state:' .. key, field, value) end
  local c = load_conversation(key)
  if c.is_root then
    set(c, 'import', ARGV[2])
    add_terms(c, plan.terms)
    for name, asset in pairs(plan.assets) do redis.call('HSET', P .. 'assets:' .. key, name, asset) end
  else
    redis.call('SADD', P .. 'children:' .. string.match(key, '^(.*)/'), key)
  end
  for call, listing in pairs(member.approvals) do
    redis.call('HSET', P .. 'asks:' .. key, call, listing)
    redis.call('ZADD', approvals_of(c), 0, listing)
  end
  for _, call in ipairs(member.calls) do
    local record, running = call.record, call.running
    call.record, call.dispatched = nil, NOW
    if record then queue_call(c, call, 'calls:' .. call.pool, record) end
    call.running = running
    store_call(c, call)
  end
  return c
end

-- A turn under way is queued even if it was parked: its coordinator finds in the log what it waits for, and until when.
local function go_on(c, member)
  local paused = (c.turn ~= '' or #member.inbox > 0) and is_paused(c)
  if paused then set(c, 'phase', 'paused') end
  for _, envelope in ipairs(member.inbox) do accept(c, 'RPUSH', envelope) end
  if paused then return hold(c) end
  if c.turn ~= '' then
    enqueue(c, c.stream)
  elseif c.phase == '' then
    for index, due in pairs(member.due) do redis.call('ZADD', P .. index, due, c.key) end
  end
  save(c)
end

-- To a call, the move is the loss of its worker.
local function settle(c, member)
  for _, planned in ipairs(member.calls) do
    local call = load_call(c, planned.id)  -- a sibling's end may have ended it
    if call and call.entry ~= '' and plan.end_calls then
      stop_siblings(c, call, give_up(c, call, plan.why))
    elseif call and call.entry ~= '' and call.started then
      reclaim_call(c, call, call.stream, plan.why)
    end
  end
  for _, call in ipairs(member.doubted) do
    close_approval(c, call.id)
    give_up(c, call, plan.why)
  end
  save(c)
end

for _, member in ipairs(plan.members) do go_on(create(member), member) end
for _, member in ipairs(plan.members) do settle(loaded[member.key], member) end
return 'done'
