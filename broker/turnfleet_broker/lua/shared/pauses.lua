-- uses: calls
-- A rule in `pauses` is some index terms. A conversation that has them all, or is paused by name, starts no step and
-- no write, and neither do its sub-agents. It waits in `held`, without a ticket.

local rules

local function has_terms(terms, rule)
  for term in string.gmatch(rule, '%S+') do
    if not string.find(terms, ' ' .. term .. ' ', 1, true) then return false end
  end
  return true
end

local function is_paused(c)
  local root = c.is_root and c or load_conversation(string.match(c.key, '^[^/]*'))
  rules = rules or redis.call('SMEMBERS', P .. 'pauses')
  if not root or root.paused == '' and #rules == 0 then return false end
  -- A turn that is being stopped must reach its end, and a person who has taken over is not the agent.
  if root.handed_over ~= '' or redis.call('HGET', c.state, 'stopped') == c.turn then return false end
  local terms = ' own ' .. (redis.call('HGET', root.state, 'terms') or '') .. ' '  -- `own` marks a tenant's rule
  for _, rule in ipairs(rules) do
    if has_terms(terms, rule) then return true end
  end
  return root.paused ~= ''
end

-- Once, however often it is held again while nothing happens.
local function tell_of_pause(c)
  local next_in_line = c.turn == '' and open_envelope(redis.call('LINDEX', P .. 'inbox:' .. c.key, 0) or '')
  local notice = '{"type":"notice","code":"paused","message":"Waiting: an operator has paused the conversation.","turn":"'
    .. (next_in_line and next_in_line.turn or c.turn) .. '"}'
  local last = redis.call('XRANGE', P .. 'log:' .. c.key, c.tail, c.tail)[1]
  if last and last[2][2] == notice then return end
  set(c, 'before_pause', c.tail)
  append(c, notice)
end

-- To its coordinator a pause is a lost claim, so going on later is the same as after a crash.
local function hold(c)
  if c.phase == 'running' then
    publish('to:' .. c.owner, bare_frame(c))
    release(c)
  end
  set(c, 'phase', 'paused')
  redis.call('ZADD', P .. 'held', NOW, c.key)
  tell_of_pause(c)
  save(c)
end

-- The timers queue them, a few at a time. Those that are still paused are held again.
local function release_held()
  redis.call('ZUNIONSTORE', P .. 'released', 2, P .. 'released', P .. 'held', 'AGGREGATE', 'MIN')
  redis.call('UNLINK', P .. 'held')
end

-- A write that was dispatched before the pause waits in a stream that nobody reads, until the next claim.
local function withhold(c, call)
  call.withheld_from = call.stream
  move_call(c, call, 'withheld')
  set(c, 'withheld', '1')
  if c.phase == 'queued' then save(c) else hold(c) end
end

local function requeue_withheld(c)
  if redis.call('HDEL', c.state, 'withheld') == 0 then return end
  for _, call in ipairs(open_calls(c)) do
    if call.stream == 'withheld' then
      append(c, '{"type":"call_requeued","call":"' .. call.id .. '","reason":"the pause is over"}')
      move_call(c, call, call.withheld_from)
    end
  end
end
