-- uses: erase pauses
-- Wakes parked conversations whose time has come or whose pause was lifted, and erases those past their retention.
-- Answers the ms until the next of these, or -1.

local soonest = -1

local function due(index, handle)
  for _, key in ipairs(redis.call('ZRANGEBYSCORE', P .. index, '-inf', NOW, 'LIMIT', 0, 200)) do
    redis.call('ZREM', P .. index, key)
    pcall(function() handle(load_conversation(key)) end)  -- a broken one must not hold up the rest
  end
  local at = redis.call('ZRANGE', P .. index, 0, 0, 'WITHSCORES')[2]
  if at and (soonest < 0 or at - NOW < soonest) then soonest = math.max(0, at - NOW) end
end

-- Between turns, the timer is the idle timeout. Closing is a turn, so that its hook runs as surely as any.
due('timers', function(c)
  if c.turn == '' and c.phase == '' and c.handed_over == '' then
    redis.call('HDEL', c.state, 'idle_after')  -- until the next message has been answered
    local turn = 'idle-' .. NOW
    accept(c, 'RPUSH', turn .. '\nturns\n\n\n{"type":"turn_started","turn":"' .. turn
      .. '","agent":"","content":[],"kind":"idle"}')
  end
  save_and_tell(c, true)
end)
due('released', function(c)
  if c.phase ~= 'paused' then return end
  if is_paused(c) then hold(c) else save_and_tell(c, true) end
end)

-- A retention waits for the webhooks and replies that are still owed, for longer than the default retries take.
local LONGEST_REPRIEVE_MS, SLOWEST_LOOK_MS = 2 * 86400000, 3600000
due('expiry', function(c)
  local owed_ms = age_of_newest_owed(c.key)
  if owed_ms >= LONGEST_REPRIEVE_MS then return erase(c) end
  local look_in_ms = math.min(100 + math.floor(owed_ms / 4), SLOWEST_LOOK_MS, LONGEST_REPRIEVE_MS - owed_ms)
  redis.call('ZADD', P .. 'expiry', NOW + look_in_ms, c.key)
end)
return soonest
