-- uses: relay
-- Turns entries of the outbox into one of `deliveries` for each webhook that takes them, and lists a page of those.
-- ARGV: the delivery to go on after, then pairs of a kind of record and a webhook.
-- Answers {whether there may be more, {{id, webhook, age in ms}, ...}}.

local OUTBOX, PAGE = 'outbox:webhooks', 200

local takers = {}
for i = 2, #ARGV, 2 do
  takers[ARGV[i]] = takers[ARGV[i]] or {}
  table.insert(takers[ARGV[i]], ARGV[i + 1])
end

local posted = redis.call('XRANGE', P .. OUTBOX, '-', '+', 'COUNT', PAGE)
for _, entry in ipairs(posted) do
  local f = fields_of(entry)
  local webhooks = f.webhook and {f.webhook} or takers[f.kind]  -- a dead letter that is retried names its own
  for _, webhook in ipairs(webhooks or {}) do
    post(f.conversation, 'deliveries', 'created', f.created, 'kind', f.kind, 'entry', f.entry, 'webhook', webhook)
  end
  close_posted(OUTBOX, entry[1], not webhooks and 'no webhook of the app takes this event', OUTBOX)
end

local page = {}
for i, entry in ipairs(redis.call('XRANGE', P .. 'deliveries', '(' .. ARGV[1], '+', 'COUNT', PAGE)) do
  page[i] = {entry[1], fields_of(entry).webhook, NOW - string.match(entry[1], '^%d+')}
end
return {(#posted == PAGE or #page == PAGE) and 1 or 0, page}
