-- uses: streams outbox
-- Carrying a stream's entries to another slot, or out of Redis.

local BATCH_BYTES = 4194304

-- One process at a time relays a stream, and only while it has entries. That merely spares the others the work:
-- a relay that has lost its lease without knowing it repeats and reorders nothing. A lease of 0 ms lets go.
local function leads(stream, relay, lease_ms)
  local lease = P .. 'relay'
  if (redis.call('GET', lease) or relay) ~= relay then return false end
  if lease_ms == '0' or redis.call('XLEN', stream) == 0 then
    redis.call('DEL', lease)
  else
    redis.call('SET', lease, relay, 'PX', lease_ms)
  end
  return true
end

-- The log record that an outbox entry points to, or ''.
local function record_of(posted)
  local entry = posted.entry and redis.call('XRANGE', P .. 'log:' .. posted.conversation, posted.entry, posted.entry)[1]
  return entry and entry[2][2] or ''
end

-- Removes an outbox entry. Given a reason, it becomes a dead letter, which a retry posts to `origin`.
local function close_posted(stream, id, reason, origin)
  local entry = redis.call('XRANGE', P .. stream, id, id)[1]
  if not entry then return end
  local key = entry[2][2]
  if reason and reason ~= '' then
    bury(key, 'stream', origin, 'entry', id, 'reason', reason, 'fields', cjson.encode({unpack(entry[2], 3)}))
  end
  unpost(key, stream, id)
end
