-- uses: lanes approvals
-- Open calls. Each is a field of open:<c>, and belongs to the conversation's latest reply:
--
--   name, use_id, pool, key, traits    from the coordinator; also state, schema and trace
--   dispatched, stream, entry          since when and where it is queued
--   withheld_from                      where it was queued before a pause took it out
--   token, owner                       the worker that holds it now
--   writes                             how often that worker has sent progress
--   running                            that worker has the tool, and has been allowed to run it
--   started                            the token of the first worker that was allowed to
--   child                              in place of all those: the sub-agent's conversation that answers it
--   caller                             in place of those: the caller answers it
--   errand                             it belongs to no turn
--   discard                            an errand for a deleted conversation: what it takes to run it again
--   deaths                             workers lost while holding it
--
-- Ending a call takes it out of that hash, so the first result wins, and its lease is gone.

local function load_call(c, id)
  local encoded = redis.call('HGET', P .. 'open:' .. c.key, id)
  return encoded and cjson.decode(encoded)
end

-- One that cannot be read is dropped, so that it stops neither the end of its turn nor a delete.
local function open_calls(c)
  local calls, open = {}, P .. 'open:' .. c.key
  local flat = redis.pcall('HGETALL', open)
  if flat.err then redis.call('DEL', open) end
  for i = 1, #flat, 2 do
    local ok, call = pcall(cjson.decode, flat[i + 1])
    if ok and type(call) == 'table' and call.entry then
      calls[#calls + 1] = call
    else
      redis.call('HDEL', open, flat[i])
    end
  end
  return calls
end

local function store_call(c, call)
  local encoded = cjson.encode(call)
  redis.call('HSET', P .. 'open:' .. c.key, call.id, encoded)
  return encoded
end

local function queue_call(c, call, stream, started_record)
  call.stream, call.token, call.owner, call.running, call.writes = stream, nil, nil, nil, nil
  call.entry = offer(stream, 'conversation', c.key, 'call', call.id, 'record', started_record)
  store_call(c, call)
end

local function move_call(c, call, stream)
  local entry = redis.call('XRANGE', P .. call.stream, call.entry, call.entry)[1]
  remove(call.stream, call.entry)
  queue_call(c, call, stream, fields_of(entry).record)
end

local ERRAND_RESULT_MS = 60000
local DISCARD_TRIES, FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 40, 100, 3600000

-- Says when the errand's conversation is erased. That is also when a failed discard is tried again, so
-- that it holds no worker's slot meanwhile, and its log does not grow.
local function end_errand(c, call, outcome, content)
  local discard, keep_ms = call.discard, call.discard and 0 or ERRAND_RESULT_MS
  if discard and outcome ~= 'ok' then
    keep_ms = math.min(FIRST_PAUSE_MS * 2 ^ discard.failures, LONGEST_PAUSE_MS)
    discard.failures = discard.failures + 1
    if discard.failures < DISCARD_TRIES and (call.deaths or 0) < POISON_DEATHS then
      set(c, 'retry', cjson.encode(discard))
    else
      bury('', 'stream', call.stream, 'entry', call.entry, 'discard', cjson.encode(discard), 'errand', c.key,
        'reason', discard.name .. ' ' .. discard.input .. ' was given up: ' .. content)
    end
  end
  redis.call('ZADD', P .. 'expiry', NOW + keep_ms, c.key)
end

local function end_call(c, call, outcome, content, changes)
  append(c, '{"type":"call_ended","call":"' .. call.id .. '","name":"' .. call.name .. '","use_id":'
    .. cjson.encode(call.use_id) .. ',"outcome":"' .. outcome .. '","content":' .. content
    .. (changes and ',"changes":' .. changes or '') .. '}')
  redis.call('HDEL', P .. 'open:' .. c.key, call.id)
  if call.entry ~= '' then remove(call.stream, call.entry) end
  if call.errand then end_errand(c, call, outcome, content) end
  if outcome ~= 'ok' then set(c, 'alarm', c.number) end
  -- Only the worker that was running it may report what became of it.
  if outcome == 'unknown' and call.token and call.running then set(c, 'late:' .. call.id, call.token) end
end

-- Ends a call without its worker's word, saying no more than is known.
local function give_up(c, call, why)
  local outcome = not call.started and 'not_run' or call.traits.read_only and 'interrupted' or 'unknown'
  end_call(c, call, outcome, cjson.encode(string.format(ENDINGS[outcome], why)))
  return outcome
end

local stop_turn

local function revoke_calls(c, why, chosen)
  for _, call in ipairs(open_calls(c)) do
    local child = call.child and load_conversation(call.child)
    if not chosen or chosen(call) then
      if child then save_and_tell(child, stop_turn(child, 'cancelled', why)) end
      -- A sub-agent is waited for, if anything is: only it knows what it has spent and begun.
      if not (child and chosen) and give_up(c, call, why) == 'unknown' then set(c, 'revoked:' .. call.id, 1) end
      if call.owner then publish('to:' .. call.owner, 's' .. call.id) end
    end
  end
end

-- False if the turn was stopping already.
function stop_turn(c, status, reason, superseded)
  if redis.call('HGET', c.state, 'stopped') == c.turn then return false end
  append(c, '{"type":"stop","turn":"' .. c.turn .. '","status":"' .. status .. '","reason":' .. cjson.encode(reason)
    .. (superseded and ',"superseded":true}' or '}'))
  close_approvals(c)
  set(c, 'alarm', c.number)
  set(c, 'stopped', c.turn)
  revoke_calls(c, reason, function(call) return not call.running or call.traits.interruptible ~= false end)
  return true
end

-- Done here, not by the coordinator: it may be parked, and no sibling may start in the meantime.
local function stop_siblings(c, ended, outcome)
  if outcome ~= 'ok' and ended.traits.abort_siblings then
    revoke_calls(c, string.format(SIBLING_FAILED, ended.name, ended.use_id), function(call)
      return not call.running or call.traits.read_only
    end)
  elseif outcome == 'unknown' then
    revoke_calls(c, string.format(SIBLING_UNKNOWN, ended.name, ended.use_id), function(call)
      return not call.running and not call.traits.read_only
    end)
  end
end

-- Its worker is gone, or going: run it again elsewhere if that is allowed.
local function reclaim_call(c, call, stream, why)
  local stopping = redis.call('HGET', c.state, 'stopped') == c.turn
  if stopping or call.started and not (call.traits.read_only or call.traits.idempotent) then
    return stop_siblings(c, call, give_up(c, call, why))
  end
  if call.running then
    append(c, '{"type":"call_requeued","call":"' .. call.id .. '","reason":' .. cjson.encode(why) .. '}')
  end
  move_call(c, call, stream)
end
