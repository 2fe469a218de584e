-- uses: reap lanes calls
-- Takes conversations from coordinators that have gone silent, and queues them again.

return reap(function(id)
  local key = redis.call('HGET', P .. 'bound', stream .. ' ' .. id)
  if not key then return remove(stream, id) end
  local c = load_conversation(key)
  release(c)
  set(c, 'deaths', c.deaths + 1)
  if c.deaths == POISON_DEATHS then
    stop_turn(c, 'failed', 'it was set aside after ' .. c.deaths .. ' coordinators died while holding it')
  end
  enqueue(c, c.stream)
  save(c)
end)
