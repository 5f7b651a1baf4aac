-- Set the owner of existing conversations, and replace the partition's marker. Return nil if the marker has changed.
local owners_key = KEYS[1]
local partition, expected_marker, next_marker, fields_json = unpack(ARGV)

if redis.call('HGET', owners_key, '#' .. partition) ~= expected_marker then return false end
for _, field in ipairs(cjson.decode(fields_json)) do redis.call('HSET', owners_key, field, partition) end
return redis.call('HSET', owners_key, '#' .. partition, next_marker)
