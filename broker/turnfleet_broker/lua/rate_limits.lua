-- The token buckets of `rates.lua`, as they were left. ARGV: models. Answers {model, its state as JSON}, ...

local found, models = {}, redis.call('SMEMBERS', P .. 'working_models')
for _, model in ipairs(ARGV) do
  if redis.call('SISMEMBER', P .. 'working_models', model) == 0 then models[#models + 1] = model end
end
for _, model in ipairs(models) do
  local state = redis.call('GET', P .. 'rates:' .. model)
  if state then found[#found + 1] = {model, state} end
end
return found
