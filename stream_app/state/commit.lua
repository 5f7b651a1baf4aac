-- Store one StateUpdate atomically. Return the oldest open conversation's offset and the number of states, or nil if
-- the fencing token does not match. The states arrive as one string with their lengths, so that the client packs one
-- argument for all.
local states_key, open_key, closed_key, origins_key = unpack(KEYS)
local expected_token, next_token, checkpoint, outbox, now_ms, manifest_json, packed_states = unpack(ARGV)

if redis.call('HGET', states_key, '\255fence') ~= expected_token then return false end
local manifest = cjson.decode(manifest_json)

-- Lua's unpack is limited to about 8,000 values. The chunk size is even, which keeps pairs together.
local CHUNK_SIZE = 4000
local function call_in_chunks(command, key, arguments)
  for first = 1, #arguments, CHUNK_SIZE do
    redis.call(command, key, unpack(arguments, first, math.min(first + CHUNK_SIZE - 1, #arguments)))
  end
end

local function pair_with_time(ids)
  local arguments = {}
  for index, id in ipairs(ids) do
    arguments[2 * index - 1] = manifest.update_times[id] or now_ms
    arguments[2 * index] = id
  end
  return arguments
end

local fields = {'\255fence', next_token, '\255progress', checkpoint, '\255outbox', outbox,
  '\255manifest', manifest_json}
local header_length = #fields
local position = 0
for index, id in ipairs(manifest.state_ids) do
  local length = manifest.state_lengths[index]
  fields[header_length + 2 * index - 1] = id
  fields[header_length + 2 * index] = string.sub(packed_states, position + 1, position + length)
  position = position + length
end
call_in_chunks('HSET', states_key, fields)

call_in_chunks('ZADD', open_key, pair_with_time(manifest.open_ids))
call_in_chunks('ZADD', origins_key, manifest.origins)
call_in_chunks('ZREM', closed_key, manifest.opened_ids)

call_in_chunks('ZADD', closed_key, pair_with_time(manifest.closed_ids))
for _, key in ipairs({open_key, origins_key}) do call_in_chunks('ZREM', key, manifest.closed_ids) end

call_in_chunks('HDEL', states_key, manifest.deleted_ids)
for _, key in ipairs({open_key, closed_key, origins_key}) do call_in_chunks('ZREM', key, manifest.deleted_ids) end

local oldest_offset = redis.call('ZRANGE', origins_key, 0, 0, 'WITHSCORES')[2] or '-1'
return {oldest_offset, redis.call('HLEN', states_key) - header_length / 2}
