-- uses: erase
-- ARGV: conversation, when it was created. A repeat therefore spares a new conversation of the same name.

local c = load_conversation(ARGV[1])
if c and c.created == ARGV[2] then erase(c) end
return 1
