-- uses: reap queued_call
-- Takes calls from tool workers that have gone silent. Coordinators run this too, for a pool with nobody left.

return reap(function(id)
  local entry = redis.call('XRANGE', P .. stream, id, id)[1]
  local c, call = queued_call(id, entry and fields_of(entry) or {})
  if not call then return remove(stream, id) end
  call.deaths = (call.deaths or 0) + 1
  if call.deaths >= POISON_DEATHS then
    stop_siblings(c, call, give_up(c, call, 'it was set aside after ' .. call.deaths .. ' workers died while running it'))
  else
    local queue = 'calls:' .. call.pool .. (call.deaths >= SUSPECT_DEATHS and ':suspect' or '')
    reclaim_call(c, call, queue, 'its worker was lost')
  end
  save_and_tell(c, true)
end)
