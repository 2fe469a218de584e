-- New work is refused above 80% of maxmemory, so that accepted work can finish.
local SHARE_FOR_NEW_WORK = 0.8

local unlimited = false  -- INFO is slow, so a script that has seen no limit does not ask again

local function has_room_for(bytes)
  if unlimited then return true end
  local memory = redis.call('INFO', 'memory')
  local most = tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
  unlimited = most == 0
  return unlimited or string.match(memory, '\nused_memory:(%d+)') + bytes <= SHARE_FOR_NEW_WORK * most
end
