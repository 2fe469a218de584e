-- uses: errands memory
-- ARGV: conversation, the errand's own key, pool, tool, input, context or '', '1' to make the conversation if need be.

local c = load_conversation(ARGV[1])
if load_conversation(ARGV[2]) then return 'accepted' end
if not c and ARGV[7] ~= '1' then return 'gone' end
if not has_room_for(2 * #ARGV[5]) then return 'memory_full' end
if not c then
  c = create_conversation(ARGV[1])
  add_terms(c, '')
  save(c)
end
local context = ARGV[6] ~= '' and ARGV[6] or redis.call('HGET', c.state, 'context') or '{}'
run_errand(ARGV[2], {pool = ARGV[3], name = ARGV[4], input = ARGV[5]}, context)
redis.call('ZADD', P .. 'expiry', NOW + 3600000, ARGV[2])  -- in case its caller goes away, and no worker comes
redis.call('SADD', P .. 'children:' .. c.key, ARGV[2])
return 'accepted'
