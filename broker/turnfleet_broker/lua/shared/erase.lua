-- uses: lanes calls

local function erase(c)
  for _, encoded in ipairs(redis.call('HVALS', P .. 'open:' .. c.key)) do
    local call = cjson.decode(encoded)
    remove(call.stream, call.entry)
    if call.owner and call.traits.interruptible ~= false then publish('to:' .. call.owner, 's' .. call.id) end
  end
  for _, envelope in ipairs(redis.call('LRANGE', P .. 'inbox:' .. c.key, 0, -1)) do
    redis.call('HINCRBY', P .. 'meta', 'queued:' .. open_envelope(envelope).stream, -1)
  end
  if c.phase == 'running' then
    publish('to:' .. c.owner, bare_frame(c))
    release(c)
  elseif c.phase == 'queued' then
    local lane, tenant = lane_of(c.stream, c.key)
    if redis.call('ZREM', lane, c.key) == 1 and redis.call('EXISTS', lane) == 0 then
      redis.call('LREM', P .. 'ring:' .. c.stream, 1, tenant)
    end
  end
  for _, index in ipairs({'timers', 'expiry', 'conversations'}) do redis.call('ZREM', P .. index, c.key) end
  for _, kind in ipairs({'state:', 'log:', 'live:', 'inbox:', 'open:'}) do redis.call('UNLINK', P .. kind .. c.key) end
  publish('watch:' .. c.key, bare_frame(c))
end
