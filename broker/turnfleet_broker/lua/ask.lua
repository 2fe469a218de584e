-- uses: calls
-- Puts a running tool's question to the caller, once. ARGV: conversation, call, token, request, record.
-- Answers the caller's answer, '' while there is none, or nothing if the call has ended.

local c, field = load_conversation(ARGV[1]), 'response:' .. ARGV[4]
local call = c and load_call(c, ARGV[2])
if not call or call.token ~= ARGV[3] then return false end
if call.errand then return 'null' end  -- nobody listens
if redis.call('HSETNX', c.state, field, '') == 1 then
  append(c, ARGV[5])
  save_and_tell(c, false)
end
return redis.call('HGET', c.state, field)
