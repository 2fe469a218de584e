-- A coordinator says what the model is holding up, and hears the same of the whole fleet.
-- ARGV: coordinator, for how many ms this holds, then the numbers of a `Stall`. Answers their sums.

local key, ours = P .. 'stalls', {tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])}
if ours[1] + ours[2] + ours[3] > 0 then
  redis.call('HSET', key, ARGV[1], cjson.encode({numbers = ours, expires = NOW + ARGV[2]}))
  redis.call('PEXPIRE', key, ARGV[2])
else
  redis.call('HDEL', key, ARGV[1])
end

local sums, flat = {0, 0, 0}, redis.call('HGETALL', key)
for i = 1, #flat, 2 do
  local stall = cjson.decode(flat[i + 1])
  if stall.expires < NOW then
    redis.call('HDEL', key, flat[i])
  else
    for kind = 1, 3 do sums[kind] = sums[kind] + stall.numbers[kind] end
  end
end
return sums
