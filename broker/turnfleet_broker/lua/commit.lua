-- uses: operations pauses joined
-- The only way in which a coordinator changes the log, and how it reads it.
-- ARGV: conversation, token, how many commits this claim has made, the last entry it has seen or '', then
-- an operation and two arguments, as often as needed.
-- Answers {verdict, now, the entries that it has not seen, whether more follow}.

local c, after = load_conversation(ARGV[1]), ARGV[4]
if not c or c.token ~= ARGV[2] then return {'fenced'} end
if after == '' then after = c.tail end
local news, more = read_log(c, after)
if not news then return {'lost'} end
if #ARGV == 4 or tonumber(ARGV[3]) <= c.commits then return {'done', NOW, news, more and 1 or 0} end

-- Nothing is decided in ignorance of a cancel or a failure, and no wake-up is lost by parking.
if more or number_of(after) < c.alarm or (ARGV[#ARGV - 2] == 'park' and #news > 0) then
  return {'stale', NOW, news, more and 1 or 0}
end

local function starts_work(operation, argument)
  if operation == 'log' then return string.find(argument, '^{"type":"step_started"') end
  return (operation == 'dispatch' or operation == 'await_caller') and not cjson.decode(argument).traits.read_only
end

for i = 5, is_paused(c) and #ARGV or 0, 3 do
  if starts_work(ARGV[i], ARGV[i + 1]) then
    hold(c)
    return {'fenced'}
  end
end

local seen_to = c.tail
set(c, 'commits', tonumber(ARGV[3]))
for i = 5, #ARGV, 3 do operations[ARGV[i]](c, ARGV[i + 1], ARGV[i + 2]) end
-- Read back if a sub-agent's news has made it be saved on the way.
if c.old_tail ~= seen_to then
  save(c)
  news, more = read_log(c, after)
  return {'done', NOW, news, more and 1 or 0}
end
for _, added in ipairs(c.added) do news[#news + 1] = added end
save(c)
return {'done', NOW, news, 0}
