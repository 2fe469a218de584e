-- Says which kinds of record the app has webhooks for. Another kind is dropped only once nobody has named it for a
-- while, since old and new versions of the app run side by side. ARGV: that while in ms, then the kinds.

local kinds, meta = P .. 'subscriptions', P .. 'meta'
for i = 2, #ARGV do
  redis.call('SADD', kinds, ARGV[i])
  redis.call('HSET', meta, 'subscribed:' .. ARGV[i], NOW)
end
for _, kind in ipairs(redis.call('SMEMBERS', kinds)) do
  if (tonumber(redis.call('HGET', meta, 'subscribed:' .. kind)) or NOW) < NOW - ARGV[1] then
    redis.call('SREM', kinds, kind)
    redis.call('HDEL', meta, 'subscribed:' .. kind)
  end
end
return 1
