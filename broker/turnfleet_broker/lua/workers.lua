-- Who is at work. ARGV: a worker, for how many ms its word holds and what it says of itself; only its name if it
-- leaves. Without any, answers {now, {worker, when it was seen, until when that holds, what it said}, ...}.

local workers, REMEMBERED_MS = P .. 'workers', 300000

if #ARGV == 1 then return redis.call('HDEL', workers, ARGV[1]) end
if #ARGV == 3 then
  local new = redis.call('HSET', workers, ARGV[1], NOW .. ' ' .. NOW + ARGV[2] .. ' ' .. ARGV[3])
  if new == 0 then return 0 end  -- only a newcomer clears out the dead, which is enough to bound the hash
end

local found, flat = {NOW}, redis.call('HGETALL', workers)
for i = 1, #flat, 2 do
  local seen, lasts, said = string.match(flat[i + 1], '^(%d+) (%d+) (.*)')
  if NOW - lasts > REMEMBERED_MS then
    redis.call('HDEL', workers, flat[i])
  elseif #ARGV == 0 then
    found[#found + 1] = {flat[i], tonumber(seen), tonumber(lasts), said}
  end
end
return found
