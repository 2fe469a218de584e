-- uses: errands
-- Removes a dead letter. ARGV: its id, and '1' to have what it stands for done again.

local letter = redis.call('XRANGE', P .. 'dead', ARGV[1], ARGV[1])[1]
if not letter then return 0 end
local fields = fields_of(letter)
if ARGV[2] == '1' and fields.discard then
  local discard = cjson.decode(fields.discard)
  discard.failures = 0
  -- Under a new name: the last attempt's conversation may not have been erased yet.
  run_errand(string.match(fields.errand, '^.*!') .. redis.sha1hex(fields.errand .. ARGV[1]), discard, '{}')
elseif ARGV[2] == '1' then
  post(fields.conversation, fields.stream, unpack(cjson.decode(fields.fields)))
  publish('outbox', fields.stream)
end
return unpost(fields.conversation, 'dead', ARGV[1])
