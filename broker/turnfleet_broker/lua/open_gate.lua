-- uses: lanes
-- Wakes the first conversations at a gate; each looks again for itself. ARGV: gate, how many.
-- Answers how many there were. Without arguments, answers the gates at which any wait.

if #ARGV == 0 then return redis.call('SMEMBERS', P .. 'gates') end
local gate = P .. 'gate:' .. ARGV[1]
local keys = redis.call('ZRANGE', gate, 0, ARGV[2] - 1)
for _, key in ipairs(keys) do
  redis.call('ZREM', gate, key)
  pcall(function() save_and_tell(load_conversation(key), true) end)  -- a broken one must not hold up the rest
end
if redis.call('EXISTS', gate) == 0 then redis.call('SREM', P .. 'gates', ARGV[1]) end
return #keys
