-- Delete the outbox and the manifest. Return nil if the fencing token does not match.
local states_key = KEYS[1]
local expected_token = ARGV[1]

if redis.call('HGET', states_key, '\255fence') ~= expected_token then return false end
return redis.call('HDEL', states_key, '\255outbox', '\255manifest')
