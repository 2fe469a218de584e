-- Every script starts with this. KEYS[1] is a prefix with a hash tag, and every key is built on it:
--
--   state:<c>  log:<c>  live:<c>  inbox:<c>  open:<c>     one conversation; <c> is tenant:id
--   children:<c>                                          its sub-agents, whose <c> is <parent's>/<call>
--   assets:<c>                                            what its tools must discard when it is erased
--   asks:<c>  approvals:<tenant>                          calls that wait for a person
--   turns  turns:background  calls:<pool>                 work, and each with :suspect appended
--   idle:<stream>  consumers:<stream>  swept:<stream>     who reads a stream
--   ring:<stream>  lane:<stream>:<tenant>  bound          whose turn it is, and which ticket they got
--   gates  gate:<name>                                    who waits for a model or a tenant's cap
--   index:<term>                                          root conversations, by when they were created
--   pauses  held  released  withheld                      what an operator has paused, and who waits for that
--   subscriptions  outbox:<kind>  deliveries  relay       what is to leave the slot, and who carries it
--   dead  posted:<c>                                      what could not be done; where a conversation has entries
--   receipt:<id>                                          intake entries that were accepted in the last hour
--   meta  timers  expiry  stalls
--
-- Keys that one script alone uses, such as those of the whole namespace, are described there.
--
-- No key has the prefix itself as its name. So while Cluster moves the slot, it answers ASK before
-- the script runs, and we wait for the move to end instead of seeing half of the keys.
local P = KEYS[1]

-- A write that changes nothing. A replica refuses it, so a demoted primary never answers from stale
-- data; and Redis lets a script that has written go past maxmemory, so accepted work can finish.
redis.call('DEL', P)

local clock = redis.call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Channels are shared by all of a server's databases, hence DB.
local function publish(channel, message)
  return redis.call(PUBLISH, P .. DB .. ':' .. channel, message)
end
