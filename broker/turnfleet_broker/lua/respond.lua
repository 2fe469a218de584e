-- uses: calls
-- A caller's answer: to a tool's question, whose id is <call>#<request>, or as the result of a caller tool.
-- ARGV: conversation, id, outcome, content, a digest of both. Answers 'done', 'conflict' or 'unknown'.

local c, id, outcome, content = load_conversation(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]
if not c then return 'unknown' end
local call_id, question = string.match(id, '^([^#]*)(.*)')
local field, given = 'response:' .. id, question ~= '' and content or ARGV[5]
local before, call = redis.call('HGET', c.state, field), load_call(c, call_id)
if before and before ~= '' then return before == given and 'done' or 'conflict' end

if question ~= '' then
  if not (before and call) then return 'unknown' end
  append(c, '{"type":"input_answered","request":' .. cjson.encode(id) .. ',"value":' .. content .. '}')
elseif call and call.caller then
  end_call(c, call, outcome, content)
  stop_siblings(c, call, outcome)
else
  local late = redis.call('HGET', c.state, 'late:' .. id)
  if not (late and string.match(late, '^{')) then return 'unknown' end
  call = cjson.decode(late)
  local note = '[The call to ' .. call.name .. ' (' .. call.use_id .. '), whose outcome was unknown, has since '
    .. (outcome == 'ok' and 'succeeded' or 'failed') .. '.]'
  append(c, '{"type":"late_result","call":"' .. id .. '","name":"' .. call.name .. '","use_id":' .. cjson.encode(call.use_id)
    .. ',"outcome":"' .. outcome .. '","content":' .. content .. ',"note":' .. cjson.encode(note) .. ',"turn":"' .. call.turn .. '"}')
  redis.call('HDEL', c.state, 'late:' .. id, 'revoked:' .. id)
end
set(c, field, given)
save_and_tell(c, question == '' and call.caller)
return 'done'
