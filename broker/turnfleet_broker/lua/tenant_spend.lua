-- What a tenant has spent in the current period, in millionths of a dollar.
-- ARGV: tenant, the period in ms, and optionally an amount to add, with an id that keeps it from counting twice.

local period = tonumber(ARGV[2])
local spend = P .. 'spend:' .. ARGV[1] .. ':' .. ARGV[2] .. ':' .. math.floor(NOW / period)
if ARGV[3] and redis.call('SET', P .. 'charged:' .. ARGV[4], 1, 'NX', 'EX', 300) then
  redis.call('INCRBY', spend, ARGV[3])
  redis.call('PEXPIRE', spend, period)
end
return tonumber(redis.call('GET', spend)) or 0
