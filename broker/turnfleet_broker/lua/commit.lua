-- uses: lanes calls pauses
-- The only way in which a coordinator changes the log, and how it reads it.
-- ARGV: conversation, token, how many commits this claim has made, the last entry it has seen or '', then
-- an operation and two arguments, as often as needed.
-- Answers {verdict, now, the entries that it has not seen, whether more follow}.

local c, after = load_conversation(ARGV[1]), ARGV[4]
if not c or c.token ~= ARGV[2] then return {'fenced'} end
if after == '' then after = c.tail end
local news, more = read_log(c, after)
if not news then return {'lost'} end
if #ARGV == 4 or tonumber(ARGV[3]) <= c.commits then return {'done', NOW, news, more and 1 or 0} end

-- Nothing is decided in ignorance of a cancel or a failure, and no wake-up is lost by parking.
if more or number_of(after) < c.alarm or (ARGV[#ARGV - 2] == 'park' and #news > 0) then
  return {'stale', NOW, news, more and 1 or 0}
end

local function starts_work(operation, argument)
  if operation == 'log' then return string.find(argument, '^{"type":"step_started"') end
  return (operation == 'dispatch' or operation == 'await_caller') and not cjson.decode(argument).traits.read_only
end

for i = 5, is_paused(c) and #ARGV or 0, 3 do
  if starts_work(ARGV[i], ARGV[i + 1]) then
    hold(c)
    return {'fenced'}
  end
end

local operations = {}

function operations.log(record)
  append(c, record)
end

function operations.reply(record)  -- progress, which clears it of suspicion
  append(c, record)
  set(c, 'deaths', 0)
end

function operations.abandon(record, why)
  append(c, record)
  revoke_calls(c, why)
end

function operations.stop(status, reason)
  stop_turn(c, status, reason)
end

function operations.summary(record, id)
  if record ~= '' then append(c, record) end
  set(c, 'summary:' .. id, 1)
end

function operations.dispatch(encoded, started_record)
  local call = cjson.decode(encoded)
  call.dispatched = NOW
  queue_call(c, call, 'calls:' .. call.pool, started_record)
end

function operations.spawn(encoded, record)
  local call = cjson.decode(encoded)
  call.child, call.entry, call.started, call.running = c.key .. '/' .. call.id, '', true, true
  store_call(c, call)
  local child = create_conversation(call.child)
  redis.call('SADD', P .. 'children:' .. c.key, child.key)
  set(child, 'context', redis.call('HGET', c.state, 'context') or '{}')
  set(child, 'turn', call.turn)
  set(child, 'turn:' .. call.turn, START)
  append(child, record)
  enqueue(child, c.stream)
  save(child)
end

function operations.await_caller(encoded)
  local call = cjson.decode(encoded)
  -- The token is what a late answer is known by.
  call.caller, call.entry, call.started, call.running, call.token = true, '', true, true, encoded
  store_call(c, call)
end

function operations.expire(id, why)  -- unless a worker has taken it meanwhile
  local call = load_call(c, id)
  if call and (call.caller or not call.running) then stop_siblings(c, call, give_up(c, call, why)) end
end

function operations.refuse(record, call)
  append(c, record)
  close_approval(c, call)
end

function operations.ask(record, call)
  ask_approval(c, call, record)
end

function operations.deny(record, call)
  answer_approval(c, call, 'denied', record)
end

function operations.join(turn)
  for _, envelope in ipairs(redis.call('LRANGE', P .. 'inbox:' .. c.key, 0, -1)) do
    local queued = open_envelope(envelope)
    if queued and queued.turn == turn then
      take_envelope(c, envelope, queued)
      local fields = string.sub(envelope, queued.record_at + #'{"type":"turn_started",')
      append(c, '{"type":"turn_joined","into":"' .. c.turn .. '",' .. fields)
      redis.call('HSET', c.state, 'joined', (redis.call('HGET', c.state, 'joined') or ' ') .. turn .. ' ')
    end
  end
end

function operations.gate(gate, place)
  enter_gate(c, gate, place)
end

function operations.park(wake_at)
  release(c)
  if wake_at ~= '' then redis.call('ZADD', P .. 'timers', wake_at, c.key) end
end

function operations.hand_over()
  release(c)
  enqueue(c, c.stream)
end

function operations.retain(milliseconds)
  redis.call('HSET', c.state, 'agent_retention', milliseconds)
end

function operations.chain(turn, record)
  accept(c, 'LPUSH', turn .. '\n' .. c.stream .. '\n\n\n' .. record)
end

local report = {'unknown', cjson.encode(string.format(ENDINGS.unknown, 'the sub-agent failed'))}

function operations.report(outcome, content)
  report = {outcome, content}
end

local function answer_parent(result)
  local key, id = string.match(c.key, '^(.*)/(.*)')
  local parent = key and load_conversation(key)
  local call = parent and load_call(parent, id)
  if not call then return end
  append(parent, '{"type":"child_ended","call":"' .. id .. '","result":' .. result .. '}')
  end_call(parent, call, report[1], report[2])
  save_and_tell(parent, true)
end

function operations.finish(result, shared_result)
  local function ending(turn, its_result)
    end_turn(c, turn, '{"type":"turn_ended","turn":"' .. turn .. '","result":' .. its_result .. '}')
  end
  revoke_calls(c, 'the turn ended')
  close_approvals(c)
  local joined = redis.call('HGET', c.state, 'joined')
  if joined then
    for turn in string.gmatch(joined, '%S+') do ending(turn, shared_result) end
    redis.call('HDEL', c.state, 'joined')
  end
  ending(c.turn, result)
  if not string.find(c.turn, '^idle%-') then
    set(c, 'last', c.turn)
    set(c, 'failed', string.find(result, '^{"status":"failed"') and '1' or '')
  end
  set(c, 'turn', '')
  set(c, 'deaths', 0)
  -- The log has all that the deltas said. Only tools' progress is worth its ten minutes.
  if NOW - (tonumber(redis.call('HGET', c.state, 'progressed')) or 0) > 600000 then
    redis.call('UNLINK', P .. 'live:' .. c.key)
  end
  release(c)
  rest(c)
  answer_parent(result)
end

function operations.idle_after(milliseconds)
  redis.call('HSET', c.state, 'idle_after', milliseconds)
end

local seen_to = c.tail
set(c, 'commits', ARGV[3])
for i = 5, #ARGV, 3 do operations[ARGV[i]](ARGV[i + 1], ARGV[i + 2]) end
-- Read back if a sub-agent's news has made it be saved on the way.
if c.old_tail ~= seen_to then
  save(c)
  news, more = read_log(c, after)
  return {'done', NOW, news, more and 1 or 0}
end
for _, added in ipairs(c.added) do news[#news + 1] = added end
save(c)
return {'done', NOW, news, 0}
