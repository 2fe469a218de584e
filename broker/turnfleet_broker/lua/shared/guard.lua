-- uses: streams outbox

-- Runs `handle` for one stream entry. An entry that makes it fail goes to the dead letters, and stops nobody.
local function guarded(stream, id, handle, ...)
  local ok, answer = pcall(handle, id, ...)
  if ok then return answer end
  local why = type(answer) == 'table' and answer.err or tostring(answer)
  bury('', 'stream', stream, 'entry', id, 'reason', why)
  remove(stream, id)
  redis.call('HDEL', P .. 'bound', stream .. ' ' .. id)
end
