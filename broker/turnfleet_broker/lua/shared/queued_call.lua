-- uses: lanes calls

-- The conversation and the call that an entry of a pool's stream stands for, unless that call has moved on.
local function queued_call(id, fields)
  local c = fields.conversation and load_conversation(fields.conversation)
  if not c then return nil end
  local ok, call = pcall(load_call, c, fields.call)
  if not ok then  -- nobody can end it now, so its turn must fail instead of waiting
    append(c, '{"type":"corrupt","call":' .. cjson.encode(fields.call) .. '}')
    set(c, 'alarm', c.number)
    save_and_tell(c, true)
    error('its call cannot be read', 0)
  end
  if call and call.entry == id then return c, call end
end
