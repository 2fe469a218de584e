-- uses: conversation streams outbox
-- Runnable conversations wait in their tenant's lane, and each puts a ticket on the stream. A ticket
-- names nobody: whoever takes it gets the next conversation of the tenant whose turn it is.

local function lane_of(stream, key)
  local tenant = string.match(key, '^[^:]*')
  return P .. 'lane:' .. stream .. ':' .. tenant, tenant
end

-- An inbox entry is five lines: turn, stream, retention, context, and the record that starts the turn.
-- Nil for a corrupt one.
local function open_envelope(envelope)
  local _, last, turn, stream, retention, context = string.find(envelope, '^(.-)\n(.-)\n(.-)\n(.-)\n')
  return turn and {turn = turn, stream = stream, retention = retention, context = context, record_at = last + 1}
end

local function enqueue(c, stream)
  set(c, 'phase', 'queued')
  set(c, 'stream', stream)
  if c.deaths >= SUSPECT_DEATHS then return offer('turns:suspect', 'conversation', c.key) end
  local lane, tenant = lane_of(stream, c.key)
  -- A turn that has started goes ahead of its tenant's new ones.
  redis.call('ZADD', lane, c.turn == '' and NOW or NOW - 1e12, c.key)
  if redis.call('ZCARD', lane) == 1 then redis.call('RPUSH', P .. 'ring:' .. stream, tenant) end
  offer(stream, 'ticket', '')
end

local function create_conversation(key)
  redis.call('HSET', P .. 'state:' .. key, 'created', NOW, 'number', 0, 'tail', START)
  return load_conversation(key)
end

-- `push` is 'RPUSH', or 'LPUSH' for an input that is to be the next.
local function accept(c, push, envelope)
  local queued = open_envelope(envelope)
  redis.call(push, P .. 'inbox:' .. c.key, envelope)
  redis.call('HINCRBY', P .. 'meta', 'queued:' .. queued.stream, 1)
  redis.call('ZREM', P .. 'expiry', c.key)
  set(c, 'turn:' .. queued.turn, 'queued')
  if c.phase == '' and c.turn == '' then
    redis.call('ZREM', P .. 'timers', c.key)  -- it is no longer idle
    enqueue(c, queued.stream)
  end
end

-- Takes an input out of the inbox, and notes where in the log its events begin.
local function take_envelope(c, envelope, queued)
  redis.call('LREM', P .. 'inbox:' .. c.key, 1, envelope)
  redis.call('HINCRBY', P .. 'meta', 'queued:' .. queued.stream, -1)
  redis.call('HSET', c.state, 'turn:' .. queued.turn, c.tail)
  if queued.retention ~= '' then redis.call('HSET', c.state, 'retention', queued.retention) end
end

local function end_turn(c, turn, record)
  append(c, record)
  local f = redis.call('HMGET', c.state, 'turn:' .. turn, 'reply:' .. turn)
  redis.call('HSET', c.state, 'turn:' .. turn, f[1] .. ' ' .. c.tail)
  if f[2] then
    redis.call('HDEL', c.state, 'reply:' .. turn)
    post_record(c, 'outbox:replies', 'result', 'reply_to', f[2])
  end
  if c.is_root and not string.find(turn, '^idle%-') then post_webhook(c, 'result') end
end

local function next_in_lanes(stream)
  local ring, served = P .. 'ring:' .. stream, 'served:' .. stream
  local tenant = redis.call('LINDEX', ring, 0)
  if not tenant then return nil end
  -- The tenant served last steps back only now, behind any that have come since.
  if tenant == redis.call('HGET', P .. 'meta', served) then
    redis.call('LMOVE', ring, ring, 'LEFT', 'RIGHT')
    tenant = redis.call('LINDEX', ring, 0)
  end
  redis.call('HSET', P .. 'meta', served, tenant)
  local lane = lane_of(stream, tenant)
  local key = redis.call('ZPOPMIN', lane)[1]
  if redis.call('EXISTS', lane) == 0 then redis.call('LPOP', ring) end
  return key
end

-- Ends the claim. Whatever its holder sends from now on is refused.
local function release(c)
  local stream, ticket = string.match(redis.call('HGET', c.state, 'ticket'), '(%S+) (%S+)')
  remove(stream, ticket)
  redis.call('HDEL', P .. 'bound', stream .. ' ' .. ticket)
  for _, field in ipairs({'phase', 'token', 'owner', 'ticket'}) do set(c, field, '') end
end

local function start_idle_clock(c)
  local timeout = tonumber(redis.call('HGET', c.state, 'idle_after') or '')
  if timeout then redis.call('ZADD', P .. 'timers', NOW + timeout, c.key) end
end

-- Between turns: queue up for the next one, or start the clocks.
local function rest(c)
  local envelope = redis.call('LINDEX', P .. 'inbox:' .. c.key, 0)
  if envelope then return enqueue(c, (open_envelope(envelope) or c).stream) end
  start_idle_clock(c)
  local retentions = redis.call('HMGET', c.state, 'retention', 'agent_retention')
  local retention = tonumber(retentions[1]) or tonumber(retentions[2])
  if retention then redis.call('ZADD', P .. 'expiry', NOW + retention, c.key) end
end

-- A gate holds parked conversations that wait for the same thing. They count as queued.
local function enter_gate(c, gate, place)
  redis.call('ZADD', P .. 'gate:' .. gate, place, c.key)
  redis.call('SADD', P .. 'gates', gate)
  redis.call('HINCRBY', P .. 'meta', 'queued:' .. c.stream, 1)
  set(c, 'gate', gate)
end

local function leave_gate(c)
  if c.gate == '' then return end
  redis.call('ZREM', P .. 'gate:' .. c.gate, c.key)
  if redis.call('EXISTS', P .. 'gate:' .. c.gate) == 0 then redis.call('SREM', P .. 'gates', c.gate) end
  redis.call('HINCRBY', P .. 'meta', 'queued:' .. c.stream, -1)
  set(c, 'gate', '')
end

local function unpark(c)
  if c.phase == '' and c.turn ~= '' or c.phase == 'paused' then
    if c.phase == 'paused' then redis.call('ZREM', P .. 'held', c.key) end
    redis.call('ZREM', P .. 'timers', c.key)
    leave_gate(c)
    enqueue(c, c.stream)
  end
end

-- For writers other than the coordinator. `urgent` news also wakes a parked conversation.
local function save_and_tell(c, urgent)
  if urgent then unpark(c) end
  local news = save(c)
  if news and c.owner ~= '' then publish('to:' .. c.owner, news) end
end

-- For a script that may come to a conversation several times, so that everyone gets one frame for it all.
local unsaved = {}

local function save_later(c, urgent)
  if urgent then unpark(c) end
  unsaved[#unsaved + 1] = c
end

local function save_all()
  for _, c in ipairs(unsaved) do pcall(save_and_tell, c, false) end  -- a broken one must not hold up the rest
  unsaved = {}
end
