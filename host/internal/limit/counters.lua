-- Sliding-window counters, as in window.go, with times in microseconds.
-- A counter is a hash from a bucket's expiry to its amount.
--
-- KEYS: clock, minted counters by expiry, the same of this call's minter, receipt,
--       then each charge's counter.
-- ARGV: operation, time (empty for the server's), room for minted counters, one
--       minter's share of it, then for each charge the arguments of that operation.
local clock, receipt = KEYS[1], KEYS[4]
local rooms = {[KEYS[2]] = tonumber(ARGV[3]), [KEYS[3]] = tonumber(ARGV[4])}
local writes = ARGV[1] ~= 'check'
local count = #KEYS - 4
local TAKEN, EXCEEDED, NO_ROOM = 0, 1, 2

local function whole(n) return string.format('%.0f', n) end

local time = redis.call('TIME')
local reading = tonumber(ARGV[2]) or time[1] * 1e6 + time[2]

-- While the server's clock is behind, this one runs on by the time that passes.
-- The step that corrects it is not time that passed.
local function read_clock()
	local kept = redis.call('HMGET', clock, 'last', 'now')
	local now = tonumber(kept[2]) or 0
	if reading >= now then
		now = reading
	else
		now = now + math.max(reading - tonumber(kept[1]), 0)
	end
	if writes then redis.call('HSET', clock, 'last', whole(reading), 'now', whole(now)) end
	return now
end

local function live_buckets(key, now)
	local fields, buckets, used = redis.call('HGETALL', key), {}, 0
	for i = 1, #fields, 2 do
		local expires, amount = tonumber(fields[i]), tonumber(fields[i + 1])
		if expires <= now then
			if writes then redis.call('HDEL', key, fields[i]) end
		else
			buckets[#buckets + 1], used = {expires = expires, amount = amount}, used + amount
		end
	end
	return buckets, used
end

-- How long until at most level is in use.
local function wait(key, now, level)
	local buckets, used = live_buckets(key, now)
	if used <= level then return 0 end
	table.sort(buckets, function(a, b) return a.expires < b.expires end)
	for _, bucket in ipairs(buckets) do
		used = used - bucket.amount
		if used <= level then return bucket.expires - now end
	end
end

local function expiry(now, window)
	local slice = math.max(math.floor(window / 64), 1)
	return now - math.fmod(now, slice) + slice + window
end

local function read_charges()
	local charges = {}
	for i = 1, count do
		local at = 4 * i + 1
		charges[i] = {key = KEYS[4 + i], window = tonumber(ARGV[at]), level = tonumber(ARGV[at + 1]),
			amount = ARGV[at + 2], minted = ARGV[at + 3] == 'true'}
	end
	return charges
end

local function has_room(charges, now)
	for _, c in ipairs(charges) do
		for minted, room in pairs(c.minted and rooms or {}) do
			local live = (tonumber(redis.call('ZSCORE', minted, c.key)) or 0) > now
			if not live and redis.call('ZCOUNT', minted, '(' .. whole(now), '+inf') >= room then return false end
		end
	end
	return true
end

local function take(c, now)
	local expires = expiry(now, c.window)
	redis.call('HINCRBY', c.key, whole(expires), c.amount)
	local life = math.floor((expires - reading) / 1000 + 1000)
	redis.call('PEXPIRE', c.key, whole(life))
	for minted in pairs(c.minted and rooms or {}) do
		redis.call('ZREMRANGEBYSCORE', minted, '-inf', whole(now))
		redis.call('ZADD', minted, whole(expires), c.key)
		if redis.call('PTTL', minted) < life then redis.call('PEXPIRE', minted, whole(life)) end
	end
end

local function taken(charges, at)
	local reply = {TAKEN}
	for i, c in ipairs(charges) do reply[i + 1] = expiry(at, c.window) end
	return reply
end

local operations = {}

function operations.reserve()
	local charges, earlier = read_charges(), redis.call('GET', receipt)
	if earlier then return taken(charges, tonumber(earlier)) end
	local now, worst, longest = read_clock(), 0, 0
	for i, c in ipairs(charges) do
		local needed = wait(c.key, now, c.level)
		if needed > longest then worst, longest = i - 1, needed end
	end
	if longest > 0 then return {EXCEEDED, worst, longest} end
	if not has_room(charges, now) then return {NO_ROOM} end
	if writes then
		for _, c in ipairs(charges) do take(c, now) end
		redis.call('SET', receipt, whole(now), 'EX', 60)
	end
	return taken(charges, now)
end

operations.check = operations.reserve

-- Takes each charge's expiry and amount. A bucket that has gone gets nothing.
function operations.refund()
	if not redis.call('SET', receipt, 1, 'NX', 'EX', 60) then return {} end
	for i = 1, count do
		local key, bucket, amount = KEYS[4 + i], ARGV[2 * i + 3], tonumber(ARGV[2 * i + 4])
		local held = tonumber(redis.call('HGET', key, bucket))
		if held and held >= amount then redis.call('HSET', key, bucket, whole(held - amount)) end
	end
	return {}
end

function operations.usage()
	local now, reply = read_clock(), {}
	for i = 1, count do reply[i] = select(2, live_buckets(KEYS[4 + i], now)) end
	return reply
end

return operations[ARGV[1]]()
