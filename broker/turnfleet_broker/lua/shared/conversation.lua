-- A conversation's state hash and log. Load it, change it, and save it once.

local START = '0-0'
local MAX_FRAME_BYTES = 65536
local PAGE_BYTES, PAGE_ENTRIES = 4194304, 1000

local function number_of(id)
  return tonumber(string.match(id, '^%d+'))
end

-- One table per conversation, however many paths of a script reach it.
local loaded = {}

-- A field that is not set reads as ''.
local function load_conversation(key)
  if loaded[key] then return loaded[key] end
  local state = P .. 'state:' .. key
  local f = redis.call('HMGET', state, 'created', 'number', 'tail', 'turn', 'phase', 'token', 'owner',
    'commits', 'alarm', 'stream', 'deaths', 'gate', 'handed_over', 'listed', 'failed', 'paused')
  if not f[1] then return nil end
  local number = tonumber(f[2])
  loaded[key] = {
    key = key, state = state, created = f[1], number = number, tail = f[3],
    turn = f[4] or '',      -- the turn that has started and not ended
    phase = f[5] or '',     -- 'queued', 'running', 'paused', or '' when idle or parked
    token = f[6] or '', owner = f[7] or '', commits = tonumber(f[8]) or 0,
    alarm = tonumber(f[9]) or 0,  -- the last entry that a decision must not have missed
    stream = f[10] or '',   -- where its tickets go
    deaths = tonumber(f[11]) or 0,  -- coordinators lost since it last made progress
    gate = f[12] or '', handed_over = f[13] or '',
    listed = f[14] or '',   -- the state under which it is indexed
    failed = f[15] or '', paused = f[16] or '', is_root = not string.find(key, '/', 1, true),
    old_number = number, old_tail = f[3], old_failed = f[14] and f[15] or '', added = {}, changes = {},
  }
  return loaded[key]
end

local function set(c, field, value)
  c[field] = value
  c.changes[#c.changes + 1] = field
  c.changes[#c.changes + 1] = value
end

-- A root conversation is in the index of each of its terms: all, tenant:<t>, agent:<a>, label:<name>=<value>.
-- It keeps a term for good, so that erasing by a label finds all that was ever sent under it.
local function add_terms(c, terms)
  local old = redis.call('HGET', c.state, 'terms')
  local all = old or ''
  for term in string.gmatch(old and terms or 'all tenant:' .. string.match(c.key, '^[^:]*') .. ' ' .. terms, '%S+') do
    if not string.find(' ' .. all .. ' ', ' ' .. term .. ' ', 1, true) then
      redis.call('ZADD', P .. 'index:' .. term, c.created, c.key)
      all = all == '' and term or all .. ' ' .. term
    end
  end
  if all ~= old then redis.call('HSET', c.state, 'terms', all) end
end

local function index_state(c)
  if c.failed ~= c.old_failed then  -- unlike `state:failed`, this index keeps it while its next turn waits or runs
    if c.failed == '' then redis.call('ZREM', P .. 'index:failed', c.key)
    else redis.call('ZADD', P .. 'index:failed', c.created, c.key) end
    c.old_failed = c.failed
  end
  local state = c.phase ~= '' and c.phase or c.turn ~= '' and 'waiting' or c.failed ~= '' and 'failed' or 'idle'
  if state == c.listed then return end
  if c.listed ~= '' then redis.call('ZREM', P .. 'index:state:' .. c.listed, c.key) end
  redis.call('ZADD', P .. 'index:state:' .. state, c.created, c.key)
  set(c, 'listed', state)
  publish('states', c.key .. ' ' .. c.old_tail)
end

local function next_id(c, record)
  c.number = c.number + 1
  local id = string.format('%d-%d', c.number, NOW)  -- several times faster than `..` on numbers
  c.added[#c.added + 1] = id
  c.added[#c.added + 1] = record
  return id
end

local function append(c, record)
  c.tail = redis.call('XADD', P .. 'log:' .. c.key, next_id(c, record), 'r', record)
end

local function bare_frame(c)
  return '["' .. c.key .. '"]'
end

-- Joined once, since Lua copies and hashes every string that it makes.
local function frame(c)
  local added, size = c.added, 0
  local parts = {string.format('["%s","%s",%d,[', c.key, c.old_tail, c.old_number)}
  for i = 1, #added, 2 do
    size = size + #added[i + 1]
    if size > MAX_FRAME_BYTES then return bare_frame(c) end
    parts[i + 1], parts[i + 2] = (i == 1 and '["' or '],["') .. added[i] .. '",', added[i + 1]
  end
  parts[#parts + 1] = ']]]'
  return table.concat(parts)
end

local RELAYED = {approval_requested = true, approval_answered = true, call_started = true, notice = true, progress = true,
  input_requested = true}

-- Tells the listeners what was added, and returns the same frame. A sub-agent's listeners are its root's.
local function save(c)
  local news, added = nil, c.added
  if #added > 0 then
    set(c, 'number', c.number)
    set(c, 'tail', c.tail)
    news = frame(c)
    publish('watch:' .. c.key, news)
  end
  if c.is_root then index_state(c) end
  if #c.changes > 0 then redis.call('HSET', c.state, unpack(c.changes)) end
  c.old_number, c.old_tail, c.added, c.changes = c.number, c.tail, {}, {}
  if c.is_root then return news end

  local root, path = string.match(c.key, '^([^/]*)/([^!].*)')
  root = root and load_conversation(root)
  for i = 2, root and #added or 0, 2 do
    local kind = string.match(added[i], '^{"type":"([%w_]+)"')
    -- Progress is the one kind that a tool could send without end.
    if RELAYED[kind] and (kind ~= 'progress' or redis.call('HINCRBY', c.state, 'relayed', 1) <= 1000) then
      append(root, '{"type":"relayed","path":"' .. path .. '","record":' .. added[i] .. '}')
    end
  end
  local relayed = root and save(root)
  if relayed and root.owner ~= '' then publish('to:' .. root.owner, relayed) end
  return news
end

-- One page of the log as {id, record, id, ...}, and whether more follows.
-- Nil if `after` is not in the log: a failover has lost it.
local function read_log(c, after)
  local page, size, log = {}, 0, P .. 'log:' .. c.key
  if after == c.tail then return page, false end
  if after ~= START and #redis.call('XRANGE', log, after, after) == 0 then return nil end
  while true do
    -- What is fetched and not sent is copied for nothing, so among large entries go one by one.
    local count = size >= #page * 4096 and 1 or 8
    local entries = redis.call('XRANGE', log, '(' .. after, '+', 'COUNT', count)
    for _, entry in ipairs(entries) do
      after = entry[1]
      page[#page + 1] = after
      page[#page + 1] = entry[2][2]
      size = size + #entry[2][2]
      if size >= PAGE_BYTES or #page >= 2 * PAGE_ENTRIES then return page, after ~= c.tail end
    end
    if #entries < count or after == c.tail then return page, false end
  end
end
