-- Counts the fleet's credential faults in a row. ARGV: model, and an id for this fault, or '' for a success.
-- Answers the count, or 0 if the model has never worked here.

local strikes = P .. 'strikes:' .. ARGV[1]
if ARGV[2] == '' then
  redis.call('SADD', P .. 'working_models', ARGV[1])
  redis.call('DEL', strikes)
  return 0
end
if redis.call('SISMEMBER', P .. 'working_models', ARGV[1]) == 0 then return 0 end
if redis.call('SCARD', strikes) < 100 then redis.call('SADD', strikes, ARGV[2]) end
redis.call('EXPIRE', strikes, 600)
return redis.call('SCARD', strikes)
