-- Streams that others read: what must leave the slot, and the dead letters. Each entry about a conversation is noted
-- in posted:<c>, so that erasing finds it. `key` is '' for an entry that is about none.

local MOST_DEAD_LETTERS = 10000

local function post(key, stream, ...)
  local id = redis.call('XADD', P .. stream, '*', 'conversation', key, ...)
  if key ~= '' then redis.call('SADD', P .. 'posted:' .. key, stream .. ' ' .. id) end
  return id
end

local function unpost(key, stream, id)
  redis.call('SREM', P .. 'posted:' .. key, stream .. ' ' .. id)
  return redis.call('XDEL', P .. stream, id)
end

local function unpost_all(key)
  for _, place in ipairs(redis.pcall('SMEMBERS', P .. 'posted:' .. key)) do unpost(key, string.match(place, '(%S+) (%S+)')) end
end

-- In ms, of the entries that are neither delivered nor given up. Infinite without any.
local function age_of_newest_owed(key)
  local age = math.huge
  for _, place in ipairs(redis.pcall('SMEMBERS', P .. 'posted:' .. key)) do
    local stream, at = string.match(place, '(%S+) (%d+)')
    if stream ~= 'dead' then age = math.min(age, math.max(0, NOW - at)) end
  end
  return age
end

local function bury(key, ...)
  if redis.call('XLEN', P .. 'dead') >= MOST_DEAD_LETTERS then
    local oldest = redis.call('XRANGE', P .. 'dead', '-', '+', 'COUNT', 1)[1]
    unpost(oldest[2][2], 'dead', oldest[1])
    redis.call('HINCRBY', P .. 'meta', 'dropped_letters', 1)
  end
  return post(key, 'dead', ...)
end

-- Points to the record that was logged last. Whoever delivers it reads it from the log.
local function post_record(c, stream, kind, ...)
  post(c.key, stream, 'created', c.created, 'kind', kind, 'entry', c.tail, ...)
  publish('outbox', stream)
end

local function post_webhook(c, kind)
  if redis.call('SISMEMBER', P .. 'subscriptions', kind) == 1 then post_record(c, 'outbox:webhooks', kind) end
end
