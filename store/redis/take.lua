-- Each key is a sorted set of admitted calls, scored by their time in microseconds.
-- ARGV is the call's id, then each key's limit and period.
-- The answer is the index of the window that stays full the longest, and that wait.
local id = ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local full, wait = 0, 0
for i, key in ipairs(KEYS) do
  -- The client repeats a command whose answer was lost.
  if redis.call('ZSCORE', key, id) then
    return {0, 0}
  end
  -- There is room once the call that is a whole limit back has left.
  local back = '-' .. ARGV[2 * i]
  local admitted = redis.call('ZRANGE', key, back, back, 'WITHSCORES')[2]
  local left = admitted and admitted - now + ARGV[2 * i + 1] or 0
  if left > wait then
    full, wait = i - 1, left
  end
end
if wait > 0 then
  return {full, wait}
end

for i, key in ipairs(KEYS) do
  local period = ARGV[2 * i + 1]
  -- Adding comes first: Redis checks its memory only at a script's first write.
  redis.call('ZADD', key, now, id)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now - period)
  -- Expiry may count from the script's start, so it gets a second to spare.
  redis.call('PEXPIRE', key, math.ceil(period / 1000) + 1000)
end
return {0, 0}
