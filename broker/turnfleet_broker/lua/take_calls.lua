-- uses: take queued_call pauses
-- Marks calls as started. ARGV[6] lists the worker's tools as ' a b c '; another's call is held but not started.
-- A claim is {entry, conversation, turn, call, record, context, started}.

local answer = take(function(id, fields)
  assert(fields.conversation and fields.call and fields.record, 'not a call')
  local c, call = queued_call(id, fields)
  if not call then return remove(stream, id) end
  if not (call.token or call.errand or call.traits.read_only) and is_paused(c) then return withhold(c, call) end
  local known = string.find(ARGV[6], ' ' .. call.name .. ' ', 1, true)
  local encoded
  if not call.token then
    call.token, call.owner = token, consumer
    if known then
      call.running, call.started = true, call.started or token
      if not call.errand then append(c, fields.record) end  -- an errand's input may be a file, and nobody reads it
    end
    encoded = store_call(c, call)
    save_later(c, false)
  elseif call.token ~= token then  -- the group was made anew, and hands out what others hold
    return nil
  end
  local context = redis.call('HGET', c.state, 'context') or '{}'
  return {id, c.key, c.turn, encoded or cjson.encode(call), fields.record, context, known and 1 or 0}
end)
save_all()
return answer
