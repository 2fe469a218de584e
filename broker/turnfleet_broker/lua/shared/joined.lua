-- uses: lanes
-- Calls of a script that uses this go to Redis as one when they come together, since a third of a short script's time
-- goes on defining its functions. The script's own file becomes `operation`, and sees only its call's arguments.
-- ARGV, for each call: how many arguments it has, and those. Answers each call's answer, or its error.

local function run_joined(operation)
  local answers, at = {}, 1
  while at <= #ARGV do
    local arguments, count = {}, tonumber(ARGV[at])
    for i = 1, count do arguments[i] = ARGV[at + i] end
    at = at + count + 1
    local ok, answer = pcall(operation, arguments)
    if not ok then
      answer = {err = type(answer) == 'table' and answer.err or tostring(answer)}
      save_all()
      loaded = {}  -- it may have left one half changed
    end
    answers[#answers + 1] = answer or false
  end
  save_all()
  return answers
end
