-- uses: errands

local function leave_queue(c)
  local lane, tenant = lane_of(c.stream, c.key)
  if redis.call('ZREM', lane, c.key) == 1 then
    if redis.call('EXISTS', lane) == 0 then redis.call('LREM', P .. 'ring:' .. c.stream, 1, tenant) end
    -- Tickets name nobody, so any that has not been taken will do.
    local newest = redis.call('XREVRANGE', P .. c.stream, '+', '-', 'COUNT', 1)[1]
    if newest and redis.call('HEXISTS', P .. 'bound', c.stream .. ' ' .. newest[1]) == 0 then
      remove(c.stream, newest[1])
    end
  else
    for _, ticket in ipairs(redis.call('XRANGE', P .. 'turns:suspect', '-', '+')) do
      if fields_of(ticket).conversation == c.key then remove('turns:suspect', ticket[1]) end
    end
  end
end

-- Who was served last matters only while that tenant has more waiting.
local function forget_tenant(c)
  for _, stream in ipairs({'turns', 'turns:background'}) do
    local lane, tenant = lane_of(stream, c.key)
    if redis.call('HGET', P .. 'meta', 'served:' .. stream) == tenant and redis.call('EXISTS', lane) == 0 then
      redis.call('HDEL', P .. 'meta', 'served:' .. stream)
    end
  end
end

-- Queued in the same step as the erasure, so that none is forgotten.
local function discard_assets(c)
  local assets = redis.pcall('HGETALL', P .. 'assets:' .. c.key)
  for i = 1, #assets, 2 do
    local pool, value = string.match(assets[i + 1], '^(%S+) (.*)')
    local id = redis.sha1hex(table.concat({c.key, c.created, clock[2], assets[i], value}, ' '))
    local input = '{"value":' .. cjson.encode(value) .. '}'
    run_errand(c.key .. '/!' .. id, {pool = pool, name = 'discard_' .. assets[i], input = input, failures = 0}, '{}')
  end
end

-- Also for a conversation whose inbox, calls or log are damaged: deleting is the way to be rid of one.
local function erase(c)
  for _, key in ipairs(redis.pcall('SMEMBERS', P .. 'children:' .. c.key)) do
    if load_conversation(key) then erase(loaded[key]) end
  end
  for _, call in ipairs(open_calls(c)) do
    if call.entry ~= '' then remove(call.stream, call.entry) end
    if call.owner then publish('to:' .. call.owner, 's' .. call.id) end
  end
  for _, envelope in ipairs(redis.pcall('LRANGE', P .. 'inbox:' .. c.key, 0, -1)) do
    pcall(function() redis.call('HINCRBY', P .. 'meta', 'queued:' .. open_envelope(envelope).stream, -1) end)
  end
  if c.phase == 'running' then
    publish('to:' .. c.owner, bare_frame(c))
    release(c)
  elseif c.phase == 'queued' then
    leave_queue(c)
  end
  discard_assets(c)
  local retry = redis.call('HGET', c.state, 'retry')
  redis.pcall('SREM', P .. 'children:' .. string.match(c.key, '^[^/]*'), c.key)
  leave_gate(c)
  pcall(close_approvals, c)
  forget_tenant(c)
  unpost_all(c.key)
  for term in string.gmatch((redis.call('HGET', c.state, 'terms') or '') .. ' failed state:' .. c.listed, '%S+') do
    redis.call('ZREM', P .. 'index:' .. term, c.key)
  end
  for _, index in ipairs({'timers', 'expiry', 'held', 'released'}) do redis.call('ZREM', P .. index, c.key) end
  for _, kind in ipairs({'state:', 'log:', 'live:', 'inbox:', 'open:', 'asks:', 'children:', 'assets:'}) do redis.call('UNLINK', P .. kind .. c.key) end
  loaded[c.key] = nil
  publish('watch:' .. c.key, bare_frame(c))
  if retry then run_errand(c.key, cjson.decode(retry), '{}') end
end
