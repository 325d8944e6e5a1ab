-- Reserves turns from a token bucket, as bucket.take does in a process.
--
-- KEYS[1] is a hash, and a stored format:
--   v       1
--   tokens  the tokens in the bucket at the time "at", never negative
--   at      Unix microseconds by Redis's clock; in the future while turns are reserved
--   taken   a running count of turns, from which a process works out its share
-- A missing key is a full bucket. The limit travels with each call.
--
-- ARGV: tokens a second, burst, turns wanted; how far ahead this call may reserve,
-- and how far any may, in microseconds; the key's expiry, in milliseconds.
-- Reply: turns granted; the bucket before they were taken, as billionths of a token
-- and microseconds from now; and "taken".

local rate, burst = tonumber(ARGV[1]) / 1000000, tonumber(ARGV[2])
local want, reach, horizon = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000000 + tonumber(time[2])

local stored = redis.call('HMGET', KEYS[1], 'v', 'tokens', 'at', 'taken')
if stored[1] and stored[1] ~= '1' then
  return redis.error_reply('ERR the rate limit is stored in a newer format; upgrade this process')
end
local tokens = tonumber(stored[2] or '') or burst
-- No turn is reserved past the horizon, unless the clock has been set back.
local at = math.min(tonumber(stored[3] or '') or now, now + horizon)

if at < now then
  tokens = tokens + (now - at) * rate
  at = now
end
tokens = math.min(tokens, burst)
local turns = math.max(0, math.min(want, math.floor(tokens + (now + reach - at) * rate)))
local taken = (tonumber(stored[4] or '') or 0) + turns

redis.call('HSET', KEYS[1], 'v', '1',
  'tokens', string.format('%.12f', math.max(0, tokens - turns)),
  'at', string.format('%.0f', at + math.max(0, turns - tokens) / rate),
  'taken', string.format('%.0f', taken))
redis.call('PEXPIRE', KEYS[1], ARGV[6])

-- Tokens past those asked for say nothing, and could overflow the reply.
return {turns, math.floor(math.min(tokens, want) * 1000000000), at - now, taken}
