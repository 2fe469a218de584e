-- One model's token buckets, for the whole fleet. A coordinator says what it has spent and heard, and gets
-- a new grant in place of its last. It reports running totals, so a repeat is charged nothing.
-- ARGV: model, coordinator, for how many ms the grant holds, a `Report` as JSON. Answers a `Grant`.
-- Amounts are {requests, input tokens, output tokens}, and a bucket's kind is an index into them.

local MARGIN = 0.05  -- of each bucket is never granted: our count and the API's differ a little
local HEADROOM = 0.25  -- is granted only for an interactive step that is waiting
local KEEP_MS = 3600000
local NOTHING, UNLIMITED = {0, 0, 0}, -1

local key, name, report = P .. 'rates:' .. ARGV[1], ARGV[2], cjson.decode(ARGV[4])
local state = cjson.decode(redis.call('GET', key) or '{"configured":{},"learnt":{},"members":{},"paused_until":0}')
local before = state.members[name] or {total = report.charged}
local others, news = {}, false
for other, member in pairs(state.members) do
  if other ~= name and member.expires > NOW then others[other] = member end
end

local function each_bucket(visit)
  for _, bucket in pairs(state.configured) do visit(bucket, bucket.kind) end
  for _, bucket in pairs(state.learnt) do visit(bucket, bucket.kind) end
end

-- The buckets for these limits. One that is new starts at `first_level`.
local function fitted(buckets, limits, first_level)
  local fit = {}
  for _, limit in ipairs(limits) do
    local id = 'kind' .. limit.kind
    local level = buckets[id] and buckets[id].level or first_level(limit)
    fit[id] = {kind = limit.kind, size = limit.size, ms = limit.ms, level = math.min(level, limit.remaining)}
  end
  return fit
end

-- Keep the books.

state.configured = fitted(state.configured, report.configured, function(limit) return limit.size end)
local elapsed = math.max(0, NOW - (state.at or NOW))
each_bucket(function(bucket, kind)
  local refilled = math.min(bucket.size, bucket.level + elapsed * bucket.size / bucket.ms)
  bucket.level = math.min(bucket.size, refilled - (report.total[kind] - before.total[kind]))
end)

if report.learnt then
  -- Headers only ever lower a level, since they lack the requests that are still on their way.
  state.learnt = fitted(state.learnt, report.learnt, function(limit)
    local level = limit.remaining - report.unanswered[limit.kind]
    for _, other in pairs(others) do level = level - other.unanswered[limit.kind] end
    news = true
    return level
  end)
  news, state.known = news or not state.known, true
end
if report.pause_ms > 0 and NOW + report.pause_ms > state.paused_until then
  news, state.paused_until = true, NOW + report.pause_ms
end

-- Coordinators that wait form a line, so that small requests cannot starve a large one elsewhere.

local me = {total = report.total, unanswered = report.unanswered, expires = NOW + ARGV[3]}
if report.need then
  me.need, me.background = report.need, report.background
  local last = 0
  for _, other in pairs(others) do last = math.max(last, other.place or 0) end
  me.place = before.need and before.background == me.background and before.place or last + 1
end

local function is_ahead(other)
  if not (other.need and me.need) then return other.need ~= nil end
  if other.background ~= me.background then return me.background end
  return other.place < me.place
end

local members, held, awaited = 1, {0, 0, 0}, {0, 0, 0}
for _, other in pairs(others) do
  members = members + 1
  local need = is_ahead(other) and other.need or NOTHING
  for kind = 1, 3 do
    held[kind] = held[kind] + math.max(0, other.grant[kind])
    awaited[kind] = awaited[kind] + need[kind]
  end
end

-- Grant what is needed now or, if that is more, a share of what is spare.

local need, kept = me.need or NOTHING, me.need and not me.background and MARGIN or HEADROOM
local grant, left, wait_ms, keep_ms = {UNLIMITED, UNLIMITED, UNLIMITED}, {1000, 1000, 1000}, 0, KEEP_MS
each_bucket(function(bucket, kind)
  local floor, free = math.floor(kept * bucket.size), bucket.level - awaited[kind]
  -- A full bucket admits anything, and is then in debt.
  local lacking = math.min(floor + need[kind], bucket.size) - (free - held[kind])
  wait_ms = math.max(wait_ms, math.ceil(lacking * bucket.ms / bucket.size))
  local share = math.min((free - floor) / (2 * members), free - floor - held[kind])
  local amount = math.max(need[kind], math.floor(share))
  grant[kind] = grant[kind] == UNLIMITED and amount or math.min(grant[kind], amount)
  left[kind] = math.min(left[kind], math.floor(1000 * math.max(0, bucket.level) / bucket.size))
  keep_ms = math.max(keep_ms, math.ceil((bucket.size - bucket.level) * bucket.ms / bucket.size))
end)
if wait_ms > 0 then grant = NOTHING else me.need = nil end

me.grant, others[name] = grant, me
state.members, state.at = others, NOW
redis.call('SET', key, cjson.encode(state), 'PX', string.format('%.0f', keep_ms))
if news then publish('rates:' .. ARGV[1], '!') end
return {grant, wait_ms, math.max(0, state.paused_until - NOW), state.known and 1 or 0, members, left}
