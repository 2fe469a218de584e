-- uses: calls
-- An errand is a call outside any turn. It gets a conversation of its own, <root>/!<id>, which no
-- coordinator sees; so it has the leases, takeover and listeners of any call.

local function run_errand(key, pool, name, input, context, keep_ms)
  local c = create_conversation(key)
  set(c, 'context', context)
  local call = {id = string.match(key, '[^!]*$'), name = name, use_id = '', pool = pool, key = '',
    traits = {idempotent = true}, dispatched = NOW, errand = keep_ms}
  queue_call(c, call, 'calls:' .. pool, '{"type":"call_started","call":"' .. call.id .. '","name":"' .. name
    .. '","use_id":"","input":' .. input .. '}')
  save(c)
end
