-- uses: relay
-- What a delivery is about: {conversation, the id in its log, the record}, or false if it is no longer pending.
-- ARGV: its id.

local entry = redis.call('XRANGE', P .. 'deliveries', ARGV[1], ARGV[1])[1]
if not entry then return false end
local posted = fields_of(entry)
return {posted.conversation, posted.entry, record_of(posted)}
