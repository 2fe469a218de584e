-- An intake entry is deleted only after it has been taken, in another slot. A relay that dies in between leaves it to
-- be offered again, perhaps when its conversation is gone. So receipt:<name> remembers it for an hour.

local function has_receipt(name)
  return name ~= '' and redis.call('EXISTS', P .. 'receipt:' .. name) == 1
end

local function give_receipt(name)
  if name ~= '' then redis.call('SET', P .. 'receipt:' .. name, '', 'EX', 3600) end
end
