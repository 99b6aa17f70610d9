-- The arithmetic of toolgate_policy's `Meter`, where it must be done in one step for all replicas.
-- Each counter has two KEYS: its own, and for repeats that of the run's progress. ARGV holds the
-- operation, then for each counter its kind, its maximum, a span of microseconds, a subject (the
-- holder of a slot, or an outcome), and its maximum for writes that succeed.
local operation = ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function digits(number)
  return string.format('%.0f', number)
end

local function expire(key, at)
  redis.call('PEXPIREAT', key, digits(math.ceil(at / 1000)))
end

local function load(key)
  local stored = redis.call('HMGET', key, 'count', 'mark', 'expires_at')
  if stored[1] and tonumber(stored[3]) > now then
    return tonumber(stored[1]), stored[2], tonumber(stored[3])
  end
  return 0, digits(now), now
end

local function save(key, count, mark, expires_at)
  redis.call('HSET', key, 'count', digits(count), 'mark', mark, 'expires_at', digits(expires_at))
  expire(key, expires_at)
end

local function lease(key, holder, length)
  redis.call('ZADD', key, digits(now + length), holder)
  if redis.call('PTTL', key) * 1000 < length then
    expire(key, now + length)
  end
end

-- How often a call has ended the same way since its run last made progress.
local function count_since(progress_key, count, expires_at)
  local _, _, progress_expires_at = load(progress_key)
  return progress_expires_at > expires_at and 0 or count
end

-- Returns nothing if one more call may pass. Otherwise the wait, or -1 if there is no telling.
local function obstacle(key, kind, max, span, _, progress_key, max_of_writes)
  if kind == 'running' then
    redis.call('ZREMRANGEBYSCORE', key, '-inf', digits(now))
    return redis.call('ZCARD', key) >= max and -1 or nil
  end
  local count, mark, expires_at = load(key)
  if kind == 'rate' then
    local wait = expires_at + span - span * max - now
    return wait > 0 and wait or nil
  elseif kind == 'duration' then
    return now - tonumber(mark) >= max and -1 or nil
  elseif kind == 'repeats' then
    local most = tonumber(mark) < 0 and max_of_writes or max
    return count_since(progress_key, count, expires_at) >= most and expires_at - now or nil
  elseif count >= max then
    return -1
  end
end

local operations = {}

function operations.take(key, kind, _, span, subject)
  if kind == 'running' then
    lease(key, subject, span)
  elseif kind ~= 'repeats' then
    local count, mark, expires_at = load(key)
    save(key, count + 1, mark, (kind == 'rate' and expires_at or now) + span)
  end
end

function operations.refund(key, kind, _, span, subject)
  if kind == 'running' then
    redis.call('ZREM', key, subject)
  elseif kind ~= 'repeats' then
    local count, mark, expires_at = load(key)
    if kind == 'rate' then
      save(key, math.max(count - 1, 0), mark, expires_at - span)
    elseif count > 1 then
      save(key, count - 1, mark, expires_at)
    else
      redis.call('DEL', key)
    end
  end
end

function operations.renew(key, _, _, span, subject)
  lease(key, subject, span)
end

function operations.observe(key, _, _, span, subject, progress_key)
  local count, mark, expires_at = load(key)
  if mark == subject then
    save(key, count_since(progress_key, count, expires_at) + 1, subject, now + span)
  else
    save(key, 1, subject, now + span)
    save(progress_key, 1, subject, now + span)
  end
end

-- Takes a count, a time of expiry and a mark.
function operations.adopt(key, _, count, expires_at, mark)
  if redis.call('EXISTS', key) == 0 then
    save(key, count, mark, expires_at)
  end
end

local function operands(index)
  local first = 5 * index - 3
  local max, span = tonumber(ARGV[first + 1]), tonumber(ARGV[first + 2])
  local key, progress_key = KEYS[2 * index - 1], KEYS[2 * index]
  return key, ARGV[first], max, span, ARGV[first + 3], progress_key, tonumber(ARGV[first + 4])
end

if operation == 'take' then
  for index = 1, #KEYS / 2 do
    local wait = obstacle(operands(index))
    if wait then
      return { index - 1, wait }
    end
  end
end
for index = 1, #KEYS / 2 do
  operations[operation](operands(index))
end
return false
