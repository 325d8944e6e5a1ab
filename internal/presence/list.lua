-- Returns SEEN and JSON of each live process, in turn. It writes nothing.
-- report.lua describes the format.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local live = {}
local fields = redis.call('HGETALL', KEYS[1])
for i = 2, #fields, 2 do
  local seen, expires, record = string.match(fields[i], '^(%d+) (%d+) (.*)$')
  if expires and tonumber(expires) > now then
    live[#live + 1] = seen
    live[#live + 1] = record
  end
end
return live
