-- uses: take lanes pauses
-- Binds tickets to conversations, and starts the next turn of each that is between turns.
-- A claim is {ticket, conversation, turn, deaths, frame}.

local function start_turn(c)
  local envelope = redis.call('LPOP', P .. 'inbox:' .. c.key)
  if not envelope then return end
  local queued = open_envelope(envelope)
  if not queued then return start_turn(c) end
  redis.call('HINCRBY', P .. 'meta', 'queued:' .. queued.stream, -1)
  set(c, 'turn', queued.turn)
  set(c, 'stream', queued.stream)
  set(c, 'turn:' .. queued.turn, c.tail)
  if queued.context ~= '' then set(c, 'context', queued.context) end
  if queued.retention ~= '' then set(c, 'retention', queued.retention) end
  append(c, string.sub(envelope, queued.record_at))
end

local function describe(id, c, news)
  return {id, c.key, c.turn, c.deaths, news or bare_frame(c)}
end

return take(function(id, fields)
  local ticket = stream .. ' ' .. id
  local bound = redis.call('HGET', P .. 'bound', ticket)
  if bound then  -- this take again, or the group was made anew and hands out what others hold
    local c = load_conversation(bound)
    return c.token == token and describe(id, c) or nil
  end
  local key = fields.conversation or next_in_lanes(stream)
  local c = key and load_conversation(key)
  -- A suspect's ticket may outlive it, and must not fetch a namesake out of its lane.
  if not c or c.phase ~= 'queued' or fields.conversation and c.deaths == 0 then return remove(stream, id) end
  if is_paused(c) and (c.turn ~= '' or redis.call('EXISTS', P .. 'inbox:' .. key) == 1) then
    remove(stream, id)
    return hold(c)
  end
  if c.turn == '' then start_turn(c) else requeue_withheld(c) end
  if c.turn == '' then  -- its turns were withdrawn
    remove(stream, id)
    set(c, 'phase', '')
    rest(c)
    save(c)
    return nil
  end
  redis.call('HSET', P .. 'bound', ticket, key)
  set(c, 'phase', 'running')
  set(c, 'ticket', ticket)
  set(c, 'token', token)
  set(c, 'owner', consumer)
  set(c, 'commits', 0)
  return describe(id, c, save(c))
end)
