-- Whether living workers make all the offers in ARGV. Without any, answers every offer that is remembered.

if #ARGV == 0 then return redis.call('ZRANGE', P .. 'offers', 0, -1) end
for _, offer in ipairs(ARGV) do
  if (tonumber(redis.call('ZSCORE', P .. 'offers', offer)) or 0) < NOW then return 0 end
end
return 1
