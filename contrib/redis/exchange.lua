-- Applies one store.Batch. It is store.Memory in Lua, and storetest holds the two to the
-- same decisions. Times are in microseconds, which a Lua number holds exactly.
--
-- KEYS: the stream's last reply, each pool, each key's pause.
-- ARGV: the batch, as wire.go packs it.
--
-- Each run makes its functions and tables anew, which costs more than the arithmetic.
-- So a function is made only if the batch can need it, and a pool's table starts with
-- sixteen fields: one more doubles it.

local pack, read, sub, max, call = struct.pack, struct.unpack, string.sub, math.max, redis.call
local BUCKET, WINDOW, SLOTS = 0, 1, 3
local NEVER, NOBODY, SLACK = 2305843009213694, '0000000000000000', 1e-12

-- The stored format. A pool is a POOL and then three lists of records.
local POOL = '<dddddI4c0I4c0' -- at, used, held, granted, corrected, roll, claims; the rest is the log
local MEMBER, MEMBER_SIZE = '<c16dd', 32 -- replica, seen, held; the least recently seen first
local CLAIM = '<c16ddddddd' -- replica, stream, rank, since, amount, top, due, expires; by precedence
local ENTRY, ENTRY_SIZE = '<dddd', 32 -- first, last, expires, amount; oldest first

local batch = ARGV[1]
local replica, stream, seq, lease, logs, npools, pos = read('<c16dddBI4', batch)
local stored = call('MGET', unpack(KEYS))
if stored[1] then
  local last = read('<d', stored[1])
  if seq == last then return stored[1] end
  if seq < last then return redis.error_reply('ERR a later batch has overtaken this one') end
end
local time = call('TIME')
local now = time[1] * 1e6 + time[2]

-- Window and calendar pools keep a log of what was taken.
local expiry, take, amend
if logs == 1 then
  -- When p gets back what is taken at the given time.
  function expiry(p, taken)
    if p.kind == WINDOW then return taken + p.span + p.guard end
    local ends = p.ends
    local late = taken + p.guard - ends
    if late >= 0 then ends = ends + (math.floor(late / p.span) + 1) * p.span end
    return ends + p.guard
  end

  function take(p, amount)
    p.used = p.used + amount
    local log, expires = p.log, expiry(p, now)
    if log ~= '' then
      local began, last, due, sum = read(ENTRY, log, #log - ENTRY_SIZE + 1)
      if expires <= due or p.kind == WINDOW and now - began < p.span / 256 then
        p.log = sub(log, 1, -ENTRY_SIZE - 1) .. pack(ENTRY, began, max(last, now), max(due, expires), sum + amount)
        return
      end
    end
    p.log = log .. pack(ENTRY, now, now, expires, amount)
  end

  -- Adds delta to what p took at taken, which may be nothing.
  function amend(p, taken, delta)
    local log = p.log
    local low, high = 0, #log / ENTRY_SIZE
    while low < high do
      local middle = math.floor((low + high) / 2)
      if read('<d', log, middle * ENTRY_SIZE + 9) < taken then low = middle + 1 else high = middle end
    end
    local at, expires = low * ENTRY_SIZE, expiry(p, taken)
    local live = at < #log and read('<d', log, at + 1) <= taken
    if live or delta <= 0 then
      if not live and (expires <= now or p.kind ~= WINDOW and taken < expiry(p, now) - p.guard - p.span) then return end
      -- A log that was lost and restored has a refund's charge in later entries.
      local from, changed = at, ''
      while at < #log and delta ~= 0 do
        local first, last, due, amount = read(ENTRY, log, at + 1)
        local part = max(delta, -amount)
        changed = changed .. pack(ENTRY, first, last, due, amount + part)
        at, delta, p.used = at + ENTRY_SIZE, delta - part, max(0, p.used + part)
      end
      p.log = sub(log, 1, from) .. changed .. sub(log, at + 1)
    elseif taken == 0 or taken >= now or expires <= now or at < #log and expires > read('<d', log, at + 17) then
      take(p, delta)
    else
      p.used, p.log = p.used + delta, sub(log, 1, at) .. pack(ENTRY, taken, taken, expires, delta) .. sub(log, at + 1)
    end
  end
end

-- Open each pool, and apply what the batch has to tell about it.
local pools, replicas, clear = { nil, nil, nil, nil }, 0, true
for i = 1, npools do
  local kind, rejoin, size, rate, span, guard, ends, held, correction
  local knownUsed, knownGranted, knownCorrected, total, peak, ttl, ages, changes
  kind, rejoin, size, rate, span, guard, ends, held, correction,
    knownUsed, knownGranted, knownCorrected, total, peak, ttl, ages, changes, pos = read('<BBddddddddddddBc0Bc0I4', batch, pos)

  local value, at, used, others, granted, corrected, roll, claims, rest = stored[1 + i], now, 0, 0, -1, 0, '', '', 1
  if value then at, used, others, granted, corrected, roll, claims, rest = read(POOL, value) end
  local lost = granted < knownGranted
  if lost then granted, corrected = knownGranted, knownCorrected end

  -- A clock that has gone back gives nothing, and counts on from where it is now.
  local log = ''
  if kind == BUCKET then
    used = max(0, used - max(0, now - at) * 1e-6 * rate)
  elseif value then
    while rest <= #value do
      local expires, amount = read('<dd', value, rest + 16)
      if expires > now then break end
      used, rest = used - amount, rest + ENTRY_SIZE
    end
    log = sub(value, rest)
    if used < 0 or log == '' and kind ~= SLOTS then used = 0 end
  end
  local before = used

  local own = string.find(roll, replica, 1, true)
  if own then
    others, roll = others - read('<d', roll, own + 24), sub(roll, 1, own - 1) .. sub(roll, own + MEMBER_SIZE)
  end
  while roll ~= '' and now - read('<d', roll, 17) >= 12 * lease do
    others, roll = others - read('<d', roll, 25), sub(roll, MEMBER_SIZE + 1)
  end
  replicas = max(replicas, #roll / MEMBER_SIZE + 1)
  if kind == SLOTS then
    used = held
    for member = 1, #roll, MEMBER_SIZE do
      local seen, slots = read('<dd', roll, member + 16)
      if now - seen < lease then used = used + slots end
    end
  end

  local p = {
    kind = kind, size = size, rate = rate, span = span, guard = guard, ends = ends, ttl = ttl, total = total,
    used = used, granted = granted, corrected = corrected, held = held, roll = roll, log = log,
    others = roll == '' and 0 or max(0, others), claims = '',
  }
  pools[i], rest = p, 1
  local queue, dropped
  while rest <= #claims do
    local c = {}
    c.replica, c.stream, c.rank, c.since, c.amount, c.top, c.due, c.expires, rest = read(CLAIM, claims, rest)
    if c.replica == replica then
      dropped = c
    elseif now < c.expires then
      queue = queue or {}
      queue[#queue + 1] = c
    end
  end

  for _ = 1, changes do
    local taken, amount
    taken, amount, pos = read('<dd', batch, pos)
    if kind == BUCKET then p.used = max(0, p.used + amount) else amend(p, taken, amount) end
  end
  if correction ~= 0 and knownCorrected == corrected then
    p.used, p.corrected = max(0, p.used + correction), corrected + correction
  end
  local short = knownUsed - p.used
  if short > 0 and (lost or rejoin == 1) then
    if kind == BUCKET then
      p.used = p.used + short
    elseif kind == SLOTS then
      queue = queue or {}
      if queue[1] and queue[1].replica == NOBODY then table.remove(queue, 1) end
      table.insert(queue, 1, {
        replica = NOBODY, stream = 0, rank = -math.huge, since = 0, amount = short, top = math.huge, due = 0, expires = now + lease / 3,
      })
    elseif kind == WINDOW and ages ~= '' then
      local sum, parts = 0, { read('<dddddddddddddddd', ages) }
      for age = 1, 16 do sum = sum + parts[age] end
      for age = 1, 16 do amend(p, now - (age - 1) * math.floor(span / 16), short * parts[age] / sum) end
    else
      take(p, short)
    end
  end
  if queue then p.queue, p.dropped, p.moved = queue, dropped, p.used ~= before end
  clear = clear and not queue and p.used + peak - size - size * SLACK <= 0
end

local pauses = ''
for i = npools + 2, #KEYS do
  local pause, left = 0, stored[i] and max(0, stored[i] - now) or 0
  pause, pos = read('<d', batch, pos)
  if pause > left then
    left = pause
    call('SET', KEYS[i], now + left, 'PX', math.ceil(left / 1000) + 1000)
  end
  pauses, clear = pauses .. pack('<d', left), clear and left == 0
end

local function grant(p, amount)
  if amount == 0 then return end
  if p.kind == BUCKET or p.kind == SLOTS then p.used = p.used + amount else take(p, amount) end
  p.granted, p.held = p.granted + amount, p.held + amount
  if p.queue then p.moved = true end
end

-- If nothing is in the way of the asks, they need not even be read.
local refusals = ''
if clear then
  for i = 1, npools do grant(pools[i], pools[i].total) end
else
  local min, ceil, NONE = math.min, math.ceil, {}

  local function precedes(c, d)
    return c.rank < d.rank or c.rank == d.rank and c.since < d.since
  end

  -- How long until p has room for c, behind the claims that precede it.
  local function wait(p, c)
    local used, top = p.used + c.amount, c.top
    for _, ahead in ipairs(p.queue or NONE) do
      if not precedes(ahead, c) then break end
      used, top = used + ahead.amount, min(top, ahead.top)
    end
    local short = used - top - p.size * SLACK
    if short <= 0 then return 0 end
    if p.kind == SLOTS then return lease / 2 end
    if p.kind == BUCKET then return min(ceil(short / p.rate * 1e6), NEVER) end
    local whole = max(p.size, p.used)
    local rounds = ceil(short / whole) - 1
    local expires = expiry(p, now)
    short = short - rounds * whole
    for at = 1, #p.log, ENTRY_SIZE do
      local due, amount = read('<dd', p.log, at + 16)
      short = short - amount
      if short <= 0 then expires = due break end
    end
    return min(expires - now + rounds * p.span, NEVER)
  end

  local function tell(c, delay)
    c.due, c.expires = now + delay, now + min(delay, lease) + lease / 10
  end

  local refused, index = {}, 0
  while pos <= #batch do
    local key, rank, since, once, count
    key, rank, since, once, count, pos = read('<I4ddBI4', batch, pos)
    local draws, behind, longest, lacks = {}, read('<d', pauses, 8 * key + 1) > 0, 0, 0
    for d = 1, count do
      local pool, amount, need
      pool, amount, need, pos = read('<I4dd', batch, pos)
      local size = pools[pool + 1].size
      draws[d] = {
        pool = pool, replica = replica, stream = stream, rank = rank, since = since > 0 and since or now,
        amount = amount, top = size - min(need, size) + amount,
      }
      behind = behind or pools[pool + 1].made
    end
    for d = 1, behind and 0 or count do
      local c = draws[d]
      local delay = wait(pools[c.pool + 1], c)
      if delay > 0 and once == 0 then
        pools[c.pool + 1].made = c
        tell(c, delay)
      end
      if delay > longest then longest, lacks = delay, c.pool end
    end
    if behind or longest > 0 then
      refused[#refused + 1] = pack('<I4dI4', index, longest, lacks)
    else
      for _, c in ipairs(draws) do grant(pools[c.pool + 1], c.amount) end
    end
    index = index + 1
  end
  refusals = table.concat(refused)

  -- File the claims, and wake those whose turn has come forward.
  for _, p in ipairs(pools) do
    local queue = p.queue or {}
    if p.made then
      local at = 1
      while queue[at] and not precedes(p.made, queue[at]) do at = at + 1 end
      table.insert(queue, at, p.made)
    end
    local waking = p.moved or p.dropped and not (p.made and p.made.since == p.dropped.since)
    for _, c in ipairs(queue) do
      if waking then
        local delay = wait(p, c)
        if now + delay + 1000 < c.due then
          tell(c, delay)
          -- An ACL that forbids the channel must not fail a batch that is half saved.
          redis.pcall('PUBLISH', string.match(KEYS[1], '(.*)reply:') .. 'wake:' .. c.replica, string.format('%.0f', c.stream))
        end
        waking = delay == 0
      end
      p.claims = p.claims .. pack(CLAIM, c.replica, c.stream, c.rank, c.since, c.amount, c.top, c.due, c.expires)
    end
  end
end

local states = ''
for i = 1, npools do
  local p = pools[i]
  local roll = p.roll .. pack(MEMBER, replica, now, p.held)
  local value = pack(POOL, now, p.used, p.others + p.held, p.granted, p.corrected, #roll, roll, #p.claims, p.claims)
  call('SET', KEYS[1 + i], value .. p.log, 'PX', p.ttl)
  states = states .. sub(value, 9, 40)
end

local reply = pack('<ddI4', seq, now, replicas) .. states .. pauses .. refusals
call('SET', KEYS[1], reply, 'PX', '120000')
return reply
