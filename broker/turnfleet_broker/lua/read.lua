-- uses: conversation
-- A page of the log and of the live stream, from one moment.
-- ARGV: conversation, a turn that must exist or '', the last log id seen, the last number seen or '' for no live entries.
-- Answers {verdict, the number up to which nothing is missing, log entries, live entries}.

local c, turn, tail, number = load_conversation(ARGV[1]), ARGV[2], ARGV[3], tonumber(ARGV[4])
if not c or turn ~= '' and redis.call('HEXISTS', c.state, 'turn:' .. turn) == 0 then return {'gone'} end

local log, more = read_log(c, tail)
if not log then return {tonumber(string.match(tail, '%d+$')) < tonumber(c.created) and 'gone' or 'lost'} end

local upto, live = more and number_of(log[#log - 1]) or c.number, {}
if number and number < upto then
  local entries = redis.call('XRANGE', P .. 'live:' .. c.key, number + 1, upto, 'COUNT', PAGE_ENTRIES)
  for i, entry in ipairs(entries) do live[2 * i - 1], live[2 * i] = entry[1], entry[2][2] end
  if #entries == PAGE_ENTRIES then more, upto = true, number_of(live[#live - 1]) end
end
return {more and 'more' or 'all', upto, log, live}
