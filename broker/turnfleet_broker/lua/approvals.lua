-- A page of waiting approvals, as {listing, record, ...}. ARGV: tenant, the listing to go on after, how many.

local page, size = {}, 0
for _, listing in ipairs(redis.call('ZRANGEBYLEX', P .. 'approvals:' .. ARGV[1], '(' .. ARGV[2], '+', 'LIMIT', 0, ARGV[3])) do
  local key, number = string.match(listing, ' (%S+) (%S+)')
  local entry = redis.call('XRANGE', P .. 'log:' .. key, number, number)[1]
  page[#page + 1] = listing
  page[#page + 1] = entry and entry[2][2] or ''
  size = size + #page[#page]
  if size > 4194304 then break end
end
return page
