-- uses: outbox receipts
-- Buries an intake entry, and has its sender told. An entry that was accepted or rejected before stays so.
-- ARGV: conversation or '', receipt, the entry's id, reason, its fields as JSON, where to reply or ''.

local key, reason = ARGV[1], ARGV[4]
if has_receipt(ARGV[2]) then return 0 end
give_receipt(ARGV[2])
bury(key, 'stream', 'intake', 'entry', ARGV[3], 'reason', reason, 'fields', ARGV[5])
if ARGV[6] ~= '' then
  post(key, 'outbox:replies', 'kind', 'rejected', 'reply_to', ARGV[6], 'error', reason)
  publish('outbox', 'outbox:replies')
end
return 1
