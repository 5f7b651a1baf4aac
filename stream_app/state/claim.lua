-- Claim conversations for partitions, unless they have an owner. See placement.py for the markers.
-- Return {'stale'}, {'incomplete'}, or {'ok', the 0-based indices of refused claims, the claim counts in input order}.
local owners_key = KEYS[1]
local request = cjson.decode(ARGV[1])

local function read_marker(partition)
  return tonumber(redis.call('HGET', owners_key, '#' .. partition))
end

local claim_counts = {}
for index, partition in ipairs(request.partitions) do
  claim_counts[index] = read_marker(partition)
  if not claim_counts[index] or claim_counts[index] < request.min_claim_counts[index] then return {'stale'} end
end
for partition = 0, request.partition_count - 1 do
  if not read_marker(partition) then return {'incomplete'} end
end

local refused_indices = {}
local has_claimed = {}
for index, field in ipairs(request.fields) do
  local partition = request.claimants[index]
  -- The partition may have claimed the conversation in a batch that was not committed.
  if redis.call('HSETNX', owners_key, field, partition) == 1 or redis.call('HGET', owners_key, field) == partition then
    has_claimed[partition] = true
  else
    refused_indices[#refused_indices + 1] = index - 1
  end
end
for index, partition in ipairs(request.partitions) do
  if has_claimed[partition] then claim_counts[index] = redis.call('HINCRBY', owners_key, '#' .. partition, 1) end
end
return {'ok', refused_indices, claim_counts}
