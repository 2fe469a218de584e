-- Whether living workers make all the offers. ARGV: how many ms ago one may have run out, then the offers.
-- Without any, answers every offer that is remembered.

if #ARGV == 0 then return redis.call('ZRANGE', P .. 'offers', 0, -1) end
for i = 2, #ARGV do
  if (tonumber(redis.call('ZSCORE', P .. 'offers', ARGV[i])) or 0) < NOW - ARGV[1] then return 0 end
end
return 1
