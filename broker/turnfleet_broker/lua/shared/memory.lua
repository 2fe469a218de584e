-- New work is refused above 80% of maxmemory, so that accepted work can finish.
local SHARE_FOR_NEW_WORK = 0.8

local function has_room_for(bytes)
  local memory = redis.call('INFO', 'memory')
  local most = tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
  return most == 0 or string.match(memory, '\nused_memory:(%d+)') + bytes <= SHARE_FOR_NEW_WORK * most
end
