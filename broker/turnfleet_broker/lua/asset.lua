-- uses: calls
-- A write-once value of the root conversation. ARGV: conversation, call, token, name, and a value to own.
-- Answers {the value that stands}, or nothing if the call has ended: its conversation may be gone.

local c = load_conversation(ARGV[1])
local call = c and load_call(c, ARGV[2])
local root = string.match(ARGV[1], '^[^/]*')
if not call or call.token ~= ARGV[3] or not load_conversation(root) then return {} end
if ARGV[5] then redis.call('HSETNX', P .. 'assets:' .. root, ARGV[4], call.pool .. ' ' .. ARGV[5]) end
local asset = redis.call('HGET', P .. 'assets:' .. root, ARGV[4])
return {asset and string.match(asset, '^%S+ (.*)')}
