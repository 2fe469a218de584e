-- uses: memory
-- Answers {bytes used, bytes at which sends are refused or else the machine is full}. Zero for what is not known.

local memory = redis.call('INFO', 'memory')

local function bytes(field)
  return tonumber(string.match(memory, '\n' .. field .. ':(%d+)')) or 0
end

local most = bytes('maxmemory')
return {bytes('used_memory'), most > 0 and math.floor(SHARE_FOR_NEW_WORK * most) or bytes('total_system_memory')}
