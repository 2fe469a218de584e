-- Root conversations that have all the terms, newest first. It walks the smallest of their indexes, but only so far.
-- ARGV: how many are wanted, the creation time and the conversation to go on after or twice '', then terms.
-- Answers {{conversation, created, ...}, and those two of the last that it looked at, if there are more}.

local MOST_LOOKED_AT = 1000
local wanted, created, after = tonumber(ARGV[1]), ARGV[2], ARGV[3]

local indexes = {}
for i = 4, #ARGV do
  indexes[#indexes + 1] = {key = P .. 'index:' .. ARGV[i], size = redis.call('ZCARD', P .. 'index:' .. ARGV[i])}
end
table.sort(indexes, function(one, other) return one.size < other.size end)
local walked = table.remove(indexes, 1)

-- As Redis orders members. Lua's own comparison follows the server's locale.
local function is_less(one, other)
  for i = 1, math.min(#one, #other) do
    if one:byte(i) ~= other:byte(i) then return one:byte(i) < other:byte(i) end
  end
  return #one < #other
end

-- By bisection, since any number may share a millisecond, and the one to go on after may be gone.
local function first_rank()
  if after == '' then return 0 end
  local low, high = redis.call('ZCOUNT', walked.key, '(' .. created, '+inf'), redis.call('ZCOUNT', walked.key, created, '+inf')
  while low < high do
    local middle = math.floor((low + high) / 2)
    if is_less(redis.call('ZREVRANGE', walked.key, middle, middle)[1], after) then high = middle else low = middle + 1 end
  end
  return low
end

local function is_in_the_others(key)
  for _, index in ipairs(indexes) do
    if not redis.call('ZSCORE', index.key, key) then return false end
  end
  return true
end

local found, rank = {}, first_rank()
local page = redis.call('ZREVRANGE', walked.key, rank, rank + (#indexes == 0 and wanted or MOST_LOOKED_AT) - 1, 'WITHSCORES')
for i = 1, #page, 2 do
  if is_in_the_others(page[i]) then found[#found + 1], found[#found + 2] = page[i], page[i + 1] end
  rank = rank + 1
  if rank < walked.size and (#found == 2 * wanted or i == #page - 1) then return {found, page[i], page[i + 1]} end
end
return {found}
