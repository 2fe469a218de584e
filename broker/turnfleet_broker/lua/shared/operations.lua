-- uses: lanes calls
-- What a commit can do to its conversation. `batch.py` has the other half of each operation.

local operations = {}

function operations.log(c, record)
  append(c, record)
end

function operations.reply(c, record)  -- progress, which clears it of suspicion
  append(c, record)
  set(c, 'deaths', 0)
end

function operations.abandon(c, record, why)
  append(c, record)
  revoke_calls(c, why)
end

function operations.stop(c, status, reason)
  stop_turn(c, status, reason)
end

function operations.summary(c, record, id)
  if record ~= '' then append(c, record) end
  set(c, 'summary:' .. id, 1)
end

function operations.dispatch(c, encoded, started_record)
  local call = cjson.decode(encoded)
  call.dispatched = NOW
  queue_call(c, call, 'calls:' .. call.pool, started_record)
end

function operations.spawn(c, encoded, record)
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

function operations.await_caller(c, encoded)
  local call = cjson.decode(encoded)
  -- The token is what a late answer is known by.
  call.caller, call.entry, call.started, call.running, call.token = true, '', true, true, encoded
  store_call(c, call)
end

function operations.expire(c, id, why)  -- unless a worker has taken it meanwhile
  local call = load_call(c, id)
  if call and (call.caller or not call.running) then stop_siblings(c, call, give_up(c, call, why)) end
end

function operations.refuse(c, record, call)
  append(c, record)
  close_approval(c, call)
end

function operations.ask(c, record, call)
  ask_approval(c, call, record)
end

function operations.deny(c, record, call)
  answer_approval(c, call, 'denied', record)
end

function operations.join(c, turn)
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

function operations.gate(c, gate, place)
  enter_gate(c, gate, place)
end

function operations.park(c, wake_at)
  release(c)
  if wake_at ~= '' then redis.call('ZADD', P .. 'timers', wake_at, c.key) end
end

function operations.hand_over(c)
  release(c)
  enqueue(c, c.stream)
end

function operations.retain(c, milliseconds)
  redis.call('HSET', c.state, 'agent_retention', milliseconds)
end

function operations.chain(c, turn, record)
  accept(c, 'LPUSH', turn .. '\n' .. c.stream .. '\n\n\n' .. record)
end

function operations.report(c, outcome, content)
  c.report = {outcome, content}
end

local function answer_parent(c, result)
  local key, id = string.match(c.key, '^(.*)/(.*)')
  local parent = key and load_conversation(key)
  local call = parent and load_call(parent, id)
  if not call then return end
  append(parent, '{"type":"child_ended","call":"' .. id .. '","result":' .. result .. '}')
  local report = c.report or {'unknown', cjson.encode(string.format(ENDINGS.unknown, 'the sub-agent failed'))}
  end_call(parent, call, report[1], report[2])
  save_and_tell(parent, true)
end

function operations.finish(c, result, shared_result)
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
  answer_parent(c, result)
end

function operations.idle_after(c, milliseconds)
  redis.call('HSET', c.state, 'idle_after', milliseconds)
end
