-- Deletes one page of the keys under the prefix. ARGV: SCAN's cursor. Answers the next.

local page = redis.call('SCAN', ARGV[1], 'MATCH', P .. '*', 'COUNT', 1000)
for _, key in ipairs(page[2]) do redis.call('UNLINK', key) end
return page[1]
