#!lua name=leasefence
-- The leasefence guard for Redis 7 and later. Stored forms 1 and 2. Safe to load twice.
--
--   Claim:           FCALL leasefence_claim 1 MARK NAME TOKEN
--   Run a command:   FCALL leasefence_fence 2 MARK KEY NAME TOKEN SET KEY VALUE
--   Read a mark:     FCALL_RO leasefence_mark 1 MARK NAME
--   Highest mark:    FCALL_RO leasefence_highest 0 CURSOR HIGHEST
--   Prune a group:   FCALL leasefence_prune 1 MARK CURSOR TOKEN
--   Forget a mark:   DEL MARK
--
-- A command that only reads also claims. Any other needs a claim of its token.
-- MARK is the key of the lock's mark, a hash of version, lock and token that never expires. It
-- starts with "leasefence:". In a cluster, give it the hash tag of the keys that it guards.
--
-- A MARK that ends in "*" is a group, form 2: one hash with the marks of many locks, and a floor
-- that stands in for those that were pruned. Only groups are pruned, because the guard of 0.1.0
-- refuses them, whereas it would take any token for a key that is missing.

local SINGLE, GROUP = '1', '2' -- the stored forms
local LOCK_FIELD = 'lock:' -- in a group, before the lock's name
local SCAN_STEP = 1000
local MARK_PREFIX = 'leasefence:'
local NAME_MAX = 1024
local TOKEN_MAX = '9223372036854775807'
local WORDS_MAX = 7000 -- Lua's stack takes 8,000
local EXACT_BITS = 53 -- of a Lua number

local function refuse(code, format, ...)
    error({ refusal = code .. ' leasefence: ' .. string.format(format, ...) })
end

-- An error reply is one line, and often ends up in a terminal.
local function quoted(text)
    local escaped = string.gsub(string.sub(text, 1, NAME_MAX), '[%z\1-\31"\\\127-\255]', function(c)
        return string.format('\\x%02x', string.byte(c))
    end)
    return '"' .. escaped .. '"'
end

local function failed(reply)
    return type(reply) == 'table' and reply.err ~= nil
end

-- Tokens stay decimal strings: Lua's numbers are inexact above 2^53.
local function below(a, b)
    return #a < #b or (#a == #b and a < b)
end

local function higher(a, b)
    return below(a, b) and b or a
end

local function is_token(text)
    return text and string.find(text, '^[1-9]%d*$') and not below(TOKEN_MAX, text)
end

local function is_mark_key(key)
    return string.sub(key, 1, #MARK_PREFIX) == MARK_PREFIX
end

local function check_token(name, token)
    if token == '0' or string.find(token, '^%-%d+$') then
        refuse('LFTOKEN', 'token %s for lock %s is below 1; only an exclusive hold has a token',
            string.sub(token, 1, #TOKEN_MAX + 1), quoted(name))
    elseif not is_token(token) then
        refuse('LFTOKEN', 'malformed token %s for lock %s: it must be a decimal number below 2^63',
            quoted(token), quoted(name))
    end
end

-- What a key holds for a lock: `form`, which is false if there is no such key; `token`, which is
-- false if the lock has no mark; `lock` for a single mark; `floor` and `highest` for a group.
local function read_key(key, name)
    if not is_mark_key(key) then
        refuse('LFUSAGE', 'the first key is the mark and must start with "%s", unlike %s',
            MARK_PREFIX, quoted(key))
    end
    local fields = redis.pcall('HMGET', key, 'version', 'lock', 'token', 'floor', 'highest',
        LOCK_FIELD .. name)
    local form = fields[1]
    if form == SINGLE and fields[2] and is_token(fields[3]) then
        return { form = form, lock = fields[2], token = fields[3] }
    elseif form == GROUP and is_token(fields[4]) and is_token(fields[5])
        and (not fields[6] or is_token(fields[6])) then
        return { form = form, floor = fields[4], highest = fields[5], token = fields[6] }
    elseif failed(fields) and not string.find(fields.err, '^WRONGTYPE') then
        error(fields)
    elseif redis.call('TYPE', key).ok ~= 'none' then
        refuse('LFDAMAGED', 'the mark %s is damaged, or newer than stored form %s; ' ..
            'load a newer guard, or stop every holder and DEL it', quoted(key), GROUP)
    end
    return { form = false, token = false }
end

local function read_mark(key, name)
    if #name < 1 or #name > NAME_MAX then
        refuse('LFUSAGE', 'a lock name has 1 to %d bytes', NAME_MAX)
    end
    local stored = read_key(key, name)
    if stored.form == SINGLE and stored.lock ~= name then
        refuse('LFCONFLICT', 'the mark %s belongs to lock %s, not to %s',
            quoted(key), quoted(stored.lock), quoted(name))
    end
    return stored
end

-- Runs a command that tells the guard about the server. Without the answer, it must refuse.
local function ask_server(right, ...)
    local reply = redis.pcall(...)
    if failed(reply) then
        refuse('LFDENIED', 'the guard cannot make its checks; the ACL of this user needs %s (%s)',
            right, reply.err)
    end
    return reply
end

-- Gives nothing if the server has no limit.
local function read_memory_info()
    local info = ask_server('+info', 'INFO', 'memory')
    if string.find(info, '\nmaxmemory:0\r', 1, true) then
        return nil
    end
    local function field(name)
        local _, last = string.find(info, '\n' .. name .. ':', 1, true)
        return last and string.match(info, '^[^\r]+', last + 1)
            or refuse('LFDENIED', 'the guard needs %s, which INFO does not show here', name)
    end
    local policy = field('maxmemory_policy')
    return {
        limit = tonumber(field('maxmemory')),
        used = field('used_memory') - field('mem_not_counted_for_evict'),
        evicts_nothing = policy == 'noeviction',
        evicts_volatile = string.find(policy, '^volatile%-') ~= nil,
    }
end

-- Where any key can be evicted, a missing mark proves nothing.
local function check_eviction(name)
    local memory = read_memory_info()
    if memory and not memory.evicts_nothing and not memory.evicts_volatile then
        refuse('LFEVICTION', 'lock %s has no mark, and this server may have evicted it; ' ..
            'set maxmemory-policy to noeviction or a volatile policy', quoted(name))
    end
end

-- The functions may run when memory is full, so that reads and deletes work. Redis then applies
-- its limit to none of their commands, so this does: over the limit, with nothing left to evict.
local function check_memory()
    local memory = read_memory_info()
    if memory and memory.used > memory.limit and (memory.evicts_nothing
        or memory.evicts_volatile
        and not string.find(ask_server('+info', 'INFO', 'keyspace'), ',expires=[1-9]')) then
        refuse('OOM', "command not allowed when used memory > 'maxmemory'")
    end
end

-- Also for an unchanged mark: HSET ends the expiry of a field, and a WAIT covers only what its
-- own connection wrote.
local function write_mark(key, name, token, stored)
    if stored.form == GROUP or not stored.form and string.sub(key, -1) == '*' then
        redis.call('HSET', key, 'version', GROUP, 'floor', stored.floor or '1',
            'highest', higher(stored.highest or token, token), LOCK_FIELD .. name, token)
    else
        redis.call('HSET', key, 'version', SINGLE, 'lock', name, 'token', token)
    end
    redis.call('PERSIST', key)
end

local function check_mark(key, name, token, may_raise)
    check_token(name, token)
    local stored = read_mark(key, name)
    local mark = stored.token
    if not stored.form then
        check_eviction(name)
    elseif not mark and below(token, stored.floor) then
        refuse('LFSTALE', 'stale token %s for lock %s: it has no mark, and marks up to %s were ' ..
            'pruned. Acquire the lock again. If etcd was restored from a snapshot, restore it ' ..
            'with --bump-revision, or stop every holder and run `leasefence advance` or DEL %s',
            token, quoted(name), stored.floor, quoted(key))
    end
    if may_raise then
        mark = higher(mark or token, token)
    end
    if mark then
        write_mark(key, name, mark, stored)
    end
    if not mark or below(mark, token) then
        refuse('LFUNCLAIMED', 'token %s has not claimed lock %s, or a restart or failover lost ' ..
            'the claim: the mark is %s. Call leasefence_claim, then read again before you write',
            token, quoted(name), mark or 'missing')
    elseif mark ~= token then
        refuse('LFSTALE', 'stale token %s for lock %s: the mark is %s. Another holder has taken ' ..
            'over, or etcd was restored from a snapshot: then restore it with --bump-revision, ' ..
            'or stop every holder and run `leasefence advance` or reset the mark with DEL %s',
            token, quoted(name), mark, quoted(key))
    end
end

-- A command without keys, such as FLUSHDB or SWAPDB, could take the marks with it.
local function check_command(command)
    if #command > WORDS_MAX then
        refuse('LFUSAGE', 'a guarded command has at most %d words', WORDS_MAX)
    end
    local keys = redis.pcall('COMMAND', 'GETKEYS', unpack(command))
    if failed(keys) or #keys == 0 then
        refuse('LFUSAGE', 'cannot guard %s: a guarded command must name its keys (%s)',
            quoted(command[1]), keys.err or 'it has none')
    end
    for _, key in ipairs(keys) do
        if is_mark_key(key) then
            refuse('LFUSAGE', 'a guarded command must not touch the mark %s', quoted(key))
        end
    end
end

-- By command, in upper case. Those with subcommands or from modules are asked for each time.
local known_flags = {}

-- The server's flags for a command, such as readonly and denyoom, as a set.
local function command_flags(command)
    local FLAGS, SUBCOMMANDS = 3, 10
    local name = string.upper(command[1])
    -- A missing right must show at once, and not after the next restart.
    if known_flags[name] and redis.acl_check_cmd('COMMAND', 'INFO') then
        return known_flags[name]
    end
    local info = ask_server('+command|info', 'COMMAND', 'INFO', name)[1]
    local has_subcommands = #info[SUBCOMMANDS] > 0
    if has_subcommands then
        info = redis.call('COMMAND', 'INFO', name .. '|' .. command[2])[1]
    end
    local flags = {}
    for _, flag in ipairs(info[FLAGS]) do
        flags[flag.ok] = true
    end
    if not has_subcommands and not flags.module then
        known_flags[name] = flags
    end
    return flags
end

-- Whether an integer in a reply may have been rounded on its way into Lua.
local function inexact(reply)
    if type(reply) == 'table' then
        for _, part in ipairs(reply) do
            if inexact(part) then
                return true
            end
        end
    end
    return type(reply) == 'number' and math.abs(reply) >= 2 ^ EXACT_BITS
end

-- Runs a counter's command. For a large result, `read` gives the digits that it stored.
local function run_counter(command, read)
    if not redis.acl_check_cmd(unpack(read)) then
        refuse('LFDENIED', 'for an exact reply, the ACL of this user needs +%s on that key',
            string.lower(read[1]))
    end
    local reply = redis.pcall(unpack(command))
    return inexact(reply) and redis.call(unpack(read)) or reply
end

-- INCREX also gives the increment that it applied, which cannot be read back. If the old value and
-- every argument are below 2^52, both replies are exact.
local function check_increx(command)
    local largest = math.abs(tonumber(redis.call('GET', command[2])) or 0)
    for i = 3, #command do
        if string.upper(command[i]) == 'BYFLOAT' then
            return -- it replies with strings
        end
        largest = math.max(largest, math.abs(tonumber(command[i]) or 0))
    end
    if largest >= 2 ^ (EXACT_BITS - 1) then
        refuse('LFINEXACT', 'Lua could round the reply of INCREX with such large numbers; use INCRBY')
    end
end

-- The digits of high * 2^32 + low, where 2^32 is 4294 millions and 967296.
local function decimal(high, low)
    if high < 0 then
        return '-' .. decimal(-high - 1, 2 ^ 32 - low)
    end
    local rest = high * 967296 + low
    return string.format('%.0f%06d', high * 4294 + math.floor(rest / 1e6), rest % 1e6)
end

-- Runs BITFIELD with two more GETs for each wide field, which read its value in exact halves.
local function run_bitfield(command)
    local WORDS = { GET = 3, SET = 4, INCRBY = 4, OVERFLOW = 2 }
    local words, replies, count = { command[1], command[2] }, {}, 0
    local function add(...)
        for _, word in ipairs({ ... }) do
            words[#words + 1] = word
        end
        count = count + 1
        return count
    end
    local i = 3
    while i <= #command do
        local action = string.upper(command[i])
        local last = i + (WORDS[action] or math.huge) - 1
        if last > #command then
            return redis.pcall(unpack(command)) -- for the server's own syntax error
        end
        local sign, bits = string.match(command[i + 1], '^([iuIU])(%d%d)$')
        local scaled, offset = string.match(command[i + 2] or '', '^(#?)(%d+)$')
        local reply = {}
        local function add_halves()
            if bits and offset and tonumber(bits) > EXACT_BITS then
                local start = offset * (scaled == '#' and bits or 1)
                reply.high = add('GET', sign .. bits - 32, string.format('%.0f', start))
                reply.low = add('GET', 'u32', string.format('%.0f', start + bits - 32))
            end
        end
        if action == 'OVERFLOW' then
            words[#words + 1] = command[i]
            words[#words + 1] = command[i + 1]
        elseif action == 'SET' then -- it gives the value before
            add_halves()
            reply.whole = add(unpack(command, i, last))
        else
            reply.whole = add(unpack(command, i, last))
            add_halves()
        end
        replies[#replies + 1] = reply.whole and reply
        i = last + 1
    end
    if #words > WORDS_MAX then
        refuse('LFUSAGE', 'too many fields of over %d bits in one command', EXACT_BITS)
    end
    local values = redis.pcall(unpack(words))
    if failed(values) then
        return values
    end
    for n, reply in ipairs(replies) do
        local value = values[reply.whole]
        replies[n] = inexact(value) and decimal(values[reply.high], values[reply.low]) or value
    end
    return replies
end

-- Gives the command's reply, with an integer that Lua cannot hold as a string of its digits.
local function run(command, reads_only)
    local name = string.upper(command[1])
    if name == 'INCR' or name == 'DECR' or name == 'INCRBY' or name == 'DECRBY' then
        return run_counter(command, { 'GET', command[2] })
    elseif name == 'HINCRBY' then
        return run_counter(command, { 'HGET', command[2], command[3] })
    elseif name == 'BITFIELD' or name == 'BITFIELD_RO' then
        return run_bitfield(command)
    elseif name == 'INCREX' then
        check_increx(command)
    end
    local reply = redis.pcall(unpack(command))
    if inexact(reply) then
        refuse('LFINEXACT', 'the reply of %s has an integer of over %d bits, which Lua would round%s',
            quoted(name), EXACT_BITS, reads_only and '' or '; the command has run')
    end
    return reply
end

-- Refusals become plain error replies, without the place in this script that Redis would append.
local function register(name, flags, body)
    redis.register_function {
        function_name = name,
        flags = flags,
        callback = function(keys, args)
            local outcome
            xpcall(function()
                outcome = body(keys, args)
            end, function(problem)
                outcome = redis.error_reply(type(problem) == 'table'
                    and (problem.refusal or problem.err) or 'ERR ' .. problem)
            end)
            return outcome
        end,
    }
end

register('leasefence_claim', { 'allow-oom' }, function(keys, args)
    if #keys ~= 1 or #args ~= 2 then
        refuse('LFUSAGE', 'usage: FCALL leasefence_claim 1 MARK NAME TOKEN')
    end
    check_mark(keys[1], args[1], args[2], true)
    return redis.status_reply('OK')
end)

register('leasefence_fence', { 'allow-oom' }, function(keys, args)
    if #keys < 1 or #args < 3 then
        refuse('LFUSAGE', 'usage: FCALL leasefence_fence NUMKEYS MARK KEY... NAME TOKEN COMMAND...')
    end
    local command = {}
    for i = 3, #args do
        command[i - 2] = args[i]
    end
    check_command(command)
    local flags = command_flags(command)
    check_mark(keys[1], args[1], args[2], flags.readonly)
    if flags.denyoom then
        check_memory()
    end
    return run(command, flags.readonly)
end)

register('leasefence_mark', { 'no-writes' }, function(keys, args)
    if #keys ~= 1 or #args ~= 1 then
        refuse('LFUSAGE', 'usage: FCALL_RO leasefence_mark 1 MARK NAME')
    end
    return read_mark(keys[1], args[1]).token
end)

-- One step of a scan of the database. It gives the next cursor and the highest mark so far.
register('leasefence_highest', { 'no-writes', 'allow-cross-slot-keys' }, function(keys, args)
    if #keys ~= 0 or #args ~= 2 or not (args[2] == '0' or is_token(args[2])) then
        refuse('LFUSAGE', 'usage: FCALL_RO leasefence_highest 0 CURSOR HIGHEST')
    end
    local step = redis.call('SCAN', args[1], 'MATCH', MARK_PREFIX .. '*', 'COUNT', SCAN_STEP)
    local highest = args[2]
    for _, key in ipairs(step[2]) do
        local stored = read_key(key, '')
        highest = higher(highest, stored.highest or stored.token or '0')
    end
    return { step[1], highest }
end)

-- One step of a scan of a group, which deletes the marks up to a token and raises the floor to the
-- highest of them. It gives the next cursor and their count.
register('leasefence_prune', { 'allow-oom' }, function(keys, args)
    if #keys ~= 1 or #args ~= 2 or not (args[2] == '0' or is_token(args[2])) then
        refuse('LFUSAGE', 'usage: FCALL leasefence_prune 1 MARK CURSOR TOKEN')
    end
    local key, stored = keys[1], read_key(keys[1], '')
    if stored.form == SINGLE then
        refuse('LFUSAGE', 'only a group can be pruned, and %s is the mark of one lock', quoted(key))
    end
    local step = redis.call('HSCAN', key, args[1], 'MATCH', LOCK_FIELD .. '*', 'COUNT', SCAN_STEP)
    local fields, old, floor = step[2], {}, stored.floor
    for i = 1, #fields, 2 do
        if is_token(fields[i + 1]) and not below(args[2], fields[i + 1]) then
            old[#old + 1] = fields[i]
            floor = higher(floor, fields[i + 1])
        end
    end
    if #old > 0 then
        redis.call('HSET', key, 'floor', floor)
    end
    local pruned = 0
    for first = 1, #old, SCAN_STEP do
        local last = math.min(first + SCAN_STEP - 1, #old)
        pruned = pruned + redis.call('HDEL', key, unpack(old, first, last))
    end
    return { step[1], pruned }
end)
