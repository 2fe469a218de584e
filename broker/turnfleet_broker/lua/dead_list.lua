-- A page of the dead letters, newest first, as {id, {field, value, ...}}. ARGV: the two ends of a range of ids.

local PAGE_BYTES, PAGE_LETTERS = 4194304, 200
local page, size, from = {}, 0, ARGV[1]
while #page < PAGE_LETTERS and size < PAGE_BYTES do
  local letter = redis.call('XREVRANGE', P .. 'dead', from, ARGV[2], 'COUNT', 1)[1]  -- one may hold a whole input
  if not letter then break end
  page[#page + 1], from = letter, '(' .. letter[1]
  for _, word in ipairs(letter[2]) do size = size + #word end
  if letter[1] == ARGV[2] then break end
end
return page
