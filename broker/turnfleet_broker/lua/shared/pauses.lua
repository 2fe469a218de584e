-- uses: conversation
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
  local terms = ' ' .. (redis.call('HGET', root.state, 'terms') or '') .. ' '
  for _, rule in ipairs(rules) do
    if has_terms(terms, rule) then return true end
  end
  return root.paused ~= ''
end

local function hold(c)
  set(c, 'phase', 'paused')
  redis.call('ZADD', P .. 'held', NOW, c.key)
  save(c)
end

-- They become timers that are due, which are queued a few at a time. Those that are still paused are held again.
local function release_held()
  redis.call('ZUNIONSTORE', P .. 'timers', 2, P .. 'timers', P .. 'held', 'AGGREGATE', 'MIN')
  redis.call('UNLINK', P .. 'held')
end
