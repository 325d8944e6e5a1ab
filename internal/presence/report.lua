-- The fleet's processes are one hash, <prefix>:processes:v1, so that it is valid on Cluster.
-- A field is a process's id. Its value is "SEEN EXPIRES JSON", with both times in
-- Unix milliseconds on Redis's clock. The JSON may gain fields within version 1.
--
-- ARGV: id, JSON, time to live in milliseconds.
local key, id, record, ttl = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local joined = redis.call('HSET', key, id, string.format('%.0f %.0f ', now, now + ttl) .. record) == 1

-- Only a newcomer makes the hash grow, so only a newcomer pays for removing the dead.
if joined then
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    local expires = tonumber(string.match(fields[i + 1], '^%d+ (%d+) '))
    if not expires or expires <= now then
      redis.call('HDEL', key, fields[i])
    end
  end
end

if redis.call('PTTL', key) < ttl then
  redis.call('PEXPIRE', key, ARGV[3])
end
return 1
