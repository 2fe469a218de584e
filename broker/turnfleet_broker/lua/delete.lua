-- uses: erase
-- ARGV: conversation, when it was created. A repeat therefore spares a new conversation of the same name.

local c = load_conversation(ARGV[1])
if c and c.created == ARGV[2] then erase(c) end
if not c then unpost_all(ARGV[1]) end  -- a rejected intake entry may name one that never came to be
return 1
