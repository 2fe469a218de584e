-- uses: calls
-- An errand is a call outside any turn. It gets a conversation of its own, <root>/!<id>, which no
-- coordinator sees; so it has the leases, takeover and listeners of any call.

-- `errand` has pool, name and input. For a discard, which nobody waits for, it also has `failures`.
local function run_errand(key, errand, context)
  local c = create_conversation(key)
  set(c, 'context', context)
  set(c, 'turn:errand', START)  -- a reader who names a turn is told when its conversation is gone
  local call = {id = string.match(key, '[^!]*$'), name = errand.name, use_id = '', pool = errand.pool, key = '',
    traits = {idempotent = true}, dispatched = NOW, errand = true, discard = errand.failures and errand}
  queue_call(c, call, 'calls:' .. call.pool, '{"type":"call_started","call":"' .. call.id .. '","name":"' .. call.name
    .. '","use_id":"","input":' .. errand.input .. '}')
  save(c)
end
