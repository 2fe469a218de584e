-- uses: lanes calls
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

set(c, 'commits', ARGV[3])
for i = 5, #ARGV, 3 do
  local operation, a, b = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if operation == 'log' then
    append(c, a)
  elseif operation == 'reply' then  -- progress, which clears it of suspicion
    append(c, a)
    set(c, 'deaths', 0)
  elseif operation == 'abandon' then
    append(c, a)
    revoke_calls(c, b)
  elseif operation == 'stop' then
    stop_turn(c, a, b)
  elseif operation == 'summary' then
    append(c, a)
    set(c, 'summary', b)
  elseif operation == 'dispatch' then
    local call = cjson.decode(a)
    call.dispatched = NOW
    queue_call(c, call, 'calls:' .. call.pool, b)
  elseif operation == 'expire' then  -- unless a worker has taken it meanwhile
    local call = load_call(c, a)
    if call and not call.running then stop_siblings(c, call, give_up(c, call, b)) end
  elseif operation == 'gate' then
    enter_gate(c, a, b)
  elseif operation == 'park' then
    release(c)
    if a ~= '' then redis.call('ZADD', P .. 'timers', a, c.key) end
  elseif operation == 'hand_over' then
    release(c)
    enqueue(c, c.stream)
  elseif operation == 'end' then
    revoke_calls(c, 'the turn ended')
    append(c, a)
    local span = 'turn:' .. c.turn
    set(c, span, redis.call('HGET', c.state, span) .. ' ' .. c.tail)
    set(c, 'turn', '')
    set(c, 'deaths', 0)
    if b ~= 'unchanged' then redis.call('HSET', c.state, 'agent_retention', b) end
    release(c)
    rest(c)
  end
end
save(c)
for _, added in ipairs(c.added) do news[#news + 1] = added end
return {'done', NOW, news, 0}
