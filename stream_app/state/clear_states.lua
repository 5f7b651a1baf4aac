-- Delete everything except the fencing token. Return nil if the fencing token does not match.
local states_key = KEYS[1]
local expected_token = ARGV[1]

if redis.call('HGET', states_key, '\255fence') ~= expected_token then return false end
redis.call('UNLINK', unpack(KEYS))
return redis.call('HSET', states_key, '\255fence', expected_token)
