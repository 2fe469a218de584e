-- uses: intake
-- Notes a schedule's run and adds its entry to the intake, in one step, unless that run or a later one has been noted.
-- ARGV: the schedule's name, when the run was due (0 to only look), then the entry's fields, if it is to have one.
-- Answers {whether this call noted it, when the last run was due, now}, in ms. A new schedule starts from now.

local runs, name, due = P .. 'schedules', ARGV[1], tonumber(ARGV[2])
redis.call('HSETNX', runs, name, NOW)
local last = tonumber(redis.call('HGET', runs, name))
if due <= last then return {0, last, NOW} end
if ARGV[3] then redis.call('XADD', INTAKE, '*', unpack(ARGV, 3)) end
redis.call('HSET', runs, name, ARGV[2])
return {1, due, NOW}
