-- uses: calls
-- Adds deltas or a tool's progress. ARGV: conversation, token, call or '', how many writes so far, records.

local c = load_conversation(ARGV[1])
if not c then return 0 end
if ARGV[3] == '' then  -- a delta carries its offset, so a repeat does no harm
  if c.token ~= ARGV[2] then return 0 end
else
  local call, write = load_call(c, ARGV[3]), ARGV[2] .. ' ' .. ARGV[4]
  if not call or call.token ~= ARGV[2] or call.last_write == write then return 0 end
  call.last_write = write
  store_call(c, call)
end

local live = P .. 'live:' .. c.key
for i = 5, #ARGV do redis.call('XADD', live, 'MAXLEN', '~', 50000, next_id(c, ARGV[i]), 'r', ARGV[i]) end
redis.call('EXPIRE', live, 600)
save(c)
return 1
