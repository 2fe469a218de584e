-- uses: intake relay
-- Deletes the entries that are done, and reads the next. Answers false while another relay is at work, and else
-- {the stream's length, the entries asked for again, new entries}. Each is {id, bytes, fields}, or {id} if it is gone.
-- ARGV: relay, lease in ms, the ids that are done, the ids to read again, the id to go on after, how many, the most
-- bytes that an entry may have.

for id in string.gmatch(ARGV[3], '%S+') do redis.call('XDEL', INTAKE, id) end
if not leads(INTAKE, ARGV[1], ARGV[2]) then return false end

local function add(page, entry)
  local fields, bytes = entry[2], 0
  for _, part in ipairs(fields) do bytes = bytes + #part end
  if bytes > tonumber(ARGV[7]) then  -- only enough to say whose it was
    fields = {}
    for i = 1, math.min(#entry[2], 64) do fields[i] = string.sub(entry[2][i], 1, 1024) end
  end
  page[#page + 1] = {entry[1], bytes, fields}
  return bytes
end

local again, size = {}, 0
for id in string.gmatch(ARGV[4], '%S+') do
  if size >= BATCH_BYTES then break end
  local entry = redis.call('XRANGE', INTAKE, id, id)[1]
  if entry then size = size + add(again, entry) else again[#again + 1] = {id} end
end

local new, after = {}, ARGV[5]
size = 0
while #new < tonumber(ARGV[6]) and size < BATCH_BYTES do
  local entry = redis.call('XRANGE', INTAKE, '(' .. after, '+', 'COUNT', 1)[1]
  if not entry then break end
  after, size = entry[1], size + add(new, entry)
end
return {redis.call('XLEN', INTAKE), again, new}
