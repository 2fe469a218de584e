-- uses: calls
-- A write-once value of the root conversation. ARGV: conversation, call, token, name, and a value to own.
-- Answers {the value that stands}, or nothing if the call has ended: its conversation may be gone.

local root, name, offered = string.match(ARGV[1], '^[^/]*'), ARGV[4], ARGV[5]
local asset = redis.call('HGET', P .. 'assets:' .. root, name)
local value = asset and string.match(asset, '^%S+ (.*)')
if offered and offered == value then return {value} end  -- a repeat, even if the call has ended since

local c = load_conversation(ARGV[1])
local call = c and load_call(c, ARGV[2])
-- To a discard, a conversation with its root's name is a stranger.
if not call or call.token ~= ARGV[3] or call.discard or not load_conversation(root) then return {} end
if value or not offered then return {value} end
redis.call('HSET', P .. 'assets:' .. root, name, call.pool .. ' ' .. offered)
return {offered}
