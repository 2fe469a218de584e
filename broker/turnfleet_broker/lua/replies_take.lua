-- uses: relay
-- Removes the replies that are done, and reads the next, each as {id, conversation, reply_to, error, record}.
-- Answers false while another relay is at work.
-- ARGV: relay, lease in ms, then for each that is done its id, and why it could not be given or ''.

local REPLIES = 'outbox:replies'
for i = 3, #ARGV, 2 do close_posted(REPLIES, ARGV[i], ARGV[i + 1], REPLIES) end
if not leads(P .. REPLIES, ARGV[1], ARGV[2]) then return false end

local page, size = {}, 0
for _, entry in ipairs(redis.call('XRANGE', P .. REPLIES, '-', '+', 'COUNT', 200)) do
  local posted = fields_of(entry)
  local record = record_of(posted)
  page[#page + 1] = {entry[1], posted.conversation, posted.reply_to or '', posted.error or '', record}
  size = size + #record
  if size >= BATCH_BYTES then break end
end
return page
