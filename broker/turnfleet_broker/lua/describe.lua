-- How root conversations stand. ARGV: the conversations. Answers a row for each, or nothing if it is gone.
-- It stops early, once the results that it had to read add up to a page.

local PAGE_BYTES = 4194304
local rows, size = {}, 0

local function last_result(key, span)
  local id = string.match(span or '', ' (%S+)')
  local record = redis.call('XRANGE', P .. 'log:' .. key, id, id)[1][2][2]
  size = size + #record
  record = cjson.decode(record)
  return record.type == 'turn_ended' and record.result
end

local function describe(key)
  local state = P .. 'state:' .. key
  local f = redis.call('HMGET', state, 'created', 'tail', 'listed', 'terms', 'agent', 'turn', 'paused', 'last')
  if not f[1] then return false end
  for i = 2, 8 do f[i] = f[i] or '' end
  -- One that is damaged is listed all the same, or nobody could delete it.
  local waiting = redis.pcall('LLEN', P .. 'inbox:' .. key)
  local ok, result = false, nil
  if f[8] ~= '' then ok, result = pcall(last_result, key, redis.call('HGET', state, 'turn:' .. f[8])) end
  result = ok and type(result) == 'table' and result or {}
  f[9], f[10], f[11] = tonumber(waiting) or 0, result.status or '', result.reason or ''
  return f
end

for i, key in ipairs(ARGV) do
  rows[i] = describe(key)
  if size > PAGE_BYTES then break end
end
return rows
