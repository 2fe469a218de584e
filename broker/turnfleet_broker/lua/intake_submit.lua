-- uses: intake receipts
-- Adds an entry to the intake, once. ARGV: a receipt, then its fields.

if has_receipt(ARGV[1]) then return 0 end
redis.call('XADD', INTAKE, '*', unpack(ARGV, 2))
give_receipt(ARGV[1])
return 1
