-- Adds replies to the caller's stream, whose name is the hash tag. A partition's replies come in the order of their
-- ids, so the last id is enough to know a repeat. Answers how many were new, or -1 if the key takes none.
-- ARGV: partition, then for each reply its id in the outbox, how many words its fields are, and those.

local KEEP_MS = 7 * 86400000
local stream, told = string.match(P, '{(.*)}'), P .. 'told'

local function is_later(id, than)
  local ms, n = string.match(id, '(%d+)-(%d+)')
  local than_ms, than_n = string.match(than, '(%d+)-(%d+)')
  return tonumber(ms) > tonumber(than_ms) or ms == than_ms and tonumber(n) > tonumber(than_n)
end

-- A stream that the caller made, or made permanent, is the caller's to trim.
local ours = redis.call('PTTL', stream) ~= -1
local last, added, at = redis.call('HGET', told, ARGV[1]) or '0-0', 0, 2
while ARGV[at] do
  local next_at = at + 2 + ARGV[at + 1]
  if is_later(ARGV[at], last) then
    if type(redis.pcall('XADD', stream, '*', unpack(ARGV, at + 2, next_at - 1))) ~= 'string' then return -1 end
    last, added = ARGV[at], added + 1
  end
  at = next_at
end
redis.call('HSET', told, ARGV[1], last)
redis.call('PEXPIRE', told, KEEP_MS)
if ours then
  redis.call('XTRIM', stream, 'MINID', string.format('%d', NOW - KEEP_MS))
  redis.call('PEXPIRE', stream, KEEP_MS)
end
return added
