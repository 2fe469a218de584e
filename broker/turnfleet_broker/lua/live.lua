-- uses: calls joined
-- Adds deltas or tools' progress. ARGV, for each writer: conversation, token, call or '', how many writes it has made,
-- how many records follow, and those.

local function write(key, token, id, number, first, last)
  local c = load_conversation(key)
  if not c then return end
  if id == '' then  -- a delta carries its offset, so a repeat does no harm
    if c.token ~= token then return end
  else
    local call = load_call(c, id)
    if not call or call.token ~= token or (call.writes or 0) >= tonumber(number) then return end
    call.writes = tonumber(number)
    store_call(c, call)
    set(c, 'progressed', NOW)
  end
  local live = P .. 'live:' .. key
  for i = first, last do redis.call('XADD', live, 'MAXLEN', '~', '50000', next_id(c, ARGV[i]), 'r', ARGV[i]) end
  redis.call('EXPIRE', live, '600')
  save(c)
end

local i = 1
while i <= #ARGV do
  local last = i + 4 + ARGV[i + 4]
  pcall(write, ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3], i + 5, last)  -- a broken one must not hold up the rest
  i = last + 1
end
return 1
