-- Delete the entries of the conversations that the partition owns.
local owners_key = KEYS[1]
local partition, fields_json = unpack(ARGV)

for _, field in ipairs(cjson.decode(fields_json)) do
  if redis.call('HGET', owners_key, field) == partition then redis.call('HDEL', owners_key, field) end
end
