-- Set a new fencing token. Return the stored checkpoint, the outbox, the last update's manifest and the oldest open
-- conversation's offset.
-- Hash fields that start with byte 255 are not UTF-8, so they cannot collide with a conversation ID.
local states_key, open_key, closed_key, origins_key = unpack(KEYS)
local fencing_token = ARGV[1]

local checkpoint, outbox, manifest = unpack(
  redis.call('HMGET', states_key, '\255progress', '\255outbox', '\255manifest'))
-- Without a checkpoint, the states are lost or their restore was interrupted.
if not checkpoint or checkpoint == '' then
  redis.call('UNLINK', states_key, open_key, closed_key, origins_key)
  checkpoint, outbox, manifest = false, false, false
end
redis.call('HSET', states_key, '\255fence', fencing_token)
return {checkpoint, outbox, manifest, redis.call('ZRANGE', origins_key, 0, 0, 'WITHSCORES')[2] or '-1'}
