-- The heartbeat of a worker. XCLAIM would take an entry from anyone, so the token is checked first.
-- ARGV: consumer, then stream, entry, conversation, call or '' and token, for each lease.
-- Answers {now, verdicts}: the log's tail, or 'held' for a call; 'lost' if its work may still finish; else 'stop'.

local verdicts = {}

local function holding(key, call, token)
  local state = P .. 'state:' .. key
  if call == '' then
    local f = redis.call('HMGET', state, 'token', 'tail')
    return f[1] == token and f[2]
  end
  return cjson.decode(redis.call('HGET', P .. 'open:' .. key, call) or '{}').token == token and 'held'
end

for i = 2, #ARGV, 5 do
  local key, call = ARGV[i + 2], ARGV[i + 3]
  local ok, verdict = pcall(holding, key, call, ARGV[i + 4])
  if ok and verdict then
    redis.pcall('XCLAIM', P .. ARGV[i], 'workers', ARGV[1], 0, ARGV[i + 1], 'FORCE', 'JUSTID')
  else
    local marks = redis.pcall('HMGET', P .. 'state:' .. key, 'late:' .. call, 'revoked:' .. call)
    verdict = marks[1] and not marks[2] and 'lost' or 'stop'
  end
  verdicts[#verdicts + 1] = verdict
end
return {NOW, verdicts}
