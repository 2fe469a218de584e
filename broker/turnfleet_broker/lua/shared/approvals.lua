-- uses: conversation outbox
-- An approval is waiting for as long as it is in asks:<c>. It is also listed for its tenant, oldest first.

local function approvals_of(c)
  return P .. 'approvals:' .. string.match(c.key, '^[^:]*')
end

local function ask_approval(c, call, record)
  append(c, record)
  local listing = NOW .. ' ' .. c.key .. ' ' .. string.format('%012d', c.number)
  redis.call('HSET', P .. 'asks:' .. c.key, call, listing)
  redis.call('ZADD', approvals_of(c), 0, listing)
  post_webhook(c, 'approval_requested')
end

-- False if it was not waiting.
local function close_approval(c, call)
  local listing = redis.call('HGET', P .. 'asks:' .. c.key, call)
  if not listing then return false end
  redis.call('HDEL', P .. 'asks:' .. c.key, call)
  redis.call('ZREM', approvals_of(c), listing)
  return true
end

local function close_approvals(c)
  for _, call in ipairs(redis.call('HKEYS', P .. 'asks:' .. c.key)) do close_approval(c, call) end
end

-- The first answer counts, be it a person's or the timeout's.
local function answer_approval(c, call, answer, record)
  if not close_approval(c, call) then return false end
  append(c, record)
  set(c, 'answer:' .. call, answer)
  return true
end
