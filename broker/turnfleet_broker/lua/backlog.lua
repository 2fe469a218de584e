-- For each stream, its length and the age of its oldest entry in ms.
-- ARGV: the streams' names under the prefix, or '' for the one that the hash tag names.

local figures = {}
for i, name in ipairs(ARGV) do
  local stream = name == '' and string.match(P, '{(.*)}') or P .. name
  local oldest = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  figures[i] = {redis.call('XLEN', stream), oldest and math.max(0, NOW - string.match(oldest[1], '^%d+')) or 0}
end
return figures
