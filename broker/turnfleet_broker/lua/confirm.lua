-- Whether a log entry is there, and the token still holds the call if one is named. Sent with WAIT,
-- so a yes holds after a failover too. ARGV: conversation, entry or '', call, token.

if ARGV[2] ~= '' then return #redis.call('XRANGE', P .. 'log:' .. ARGV[1], ARGV[2], ARGV[2]) end
local call = redis.call('HGET', P .. 'open:' .. ARGV[1], ARGV[3])
return call and cjson.decode(call).token == ARGV[4] and 1 or 0
