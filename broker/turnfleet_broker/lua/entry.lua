-- One record of the log. ARGV: conversation, the entry's number.

local entry = redis.call('XRANGE', P .. 'log:' .. ARGV[1], ARGV[2], ARGV[2])[1]
return entry and entry[2][2] or false
