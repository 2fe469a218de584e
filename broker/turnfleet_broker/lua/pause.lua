-- uses: calls
-- Pauses one conversation by name, or lets it go on. The operator's mark is '1', and a tenant's is 'own'.
-- ARGV: conversation, when it was created, the mark or '', the caller's mark.

local c = load_conversation(ARGV[1])
if not c or c.created ~= ARGV[2] or c.paused == '1' and ARGV[4] == 'own' then return 0 end

-- If a rule still holds one of them, it is held again when its turn comes.
local function free(member)
  if member.phase == 'paused' then unpark(member) end
  save(member)
  for _, call in ipairs(open_calls(member)) do
    if call.child and load_conversation(call.child) then free(loaded[call.child]) end
  end
end

set(c, 'paused', ARGV[3])
if ARGV[3] == '' then free(c) else save(c) end
return 1
