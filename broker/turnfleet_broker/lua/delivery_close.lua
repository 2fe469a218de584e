-- uses: relay
-- ARGV: a delivery's id, and why it is given up, or '' if it has been made.

close_posted('deliveries', ARGV[1], ARGV[2], 'outbox:webhooks')
return 1
