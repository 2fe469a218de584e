-- uses: streams
-- Keeps what a take has claimed while its answer waits to be read, as it does behind a tool that blocks the loop.
-- ARGV: stream, consumer, the take's number.

local stream, consumer = P .. ARGV[1], ARGV[2]
local last = cjson.decode(redis.call('HGET', P .. 'consumers:' .. ARGV[1], consumer) or '{}')
if last.number ~= tonumber(ARGV[3]) then return 0 end
for _, id in ipairs(last.ids) do
  if #redis.pcall('XPENDING', stream, GROUP, id, id, 1, consumer) > 0 then
    redis.call('XCLAIM', stream, GROUP, consumer, 0, id, 'JUSTID')
  end
end
return 1
