#!lua name=leasefence
-- The leasefence guard for Redis 7 and later. Stored form 1. Safe to load twice.
--
--   Claim:           FCALL leasefence_claim 1 MARK NAME TOKEN
--   Run a command:   FCALL leasefence_fence 2 MARK KEY NAME TOKEN SET KEY VALUE
--   Read a mark:     FCALL_RO leasefence_mark 1 MARK NAME
--   Forget a mark:   DEL MARK
--
-- MARK is the key of the lock's mark, a hash of version, lock and token that never expires. It
-- starts with "leasefence:". In a cluster, give it the hash tag of the keys that it guards.

local VERSION = '1'
local MARK_PREFIX = 'leasefence:'
local NAME_MAX = 1024
local TOKEN_MAX = '9223372036854775807'
local WORDS_MAX = 7000 -- Lua's stack takes 8,000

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

-- The token in a mark, or false.
local function read_mark(key, name)
    if not is_mark_key(key) then
        refuse('LFUSAGE', 'the first key is the mark and must start with "%s", unlike %s',
            MARK_PREFIX, quoted(key))
    elseif #name < 1 or #name > NAME_MAX then
        refuse('LFUSAGE', 'a lock name has 1 to %d bytes', NAME_MAX)
    end
    local kind = redis.call('TYPE', key).ok
    if kind == 'none' then
        return false
    end
    local fields = kind == 'hash' and redis.call('HMGET', key, 'version', 'lock', 'token') or {}
    local version, lock, token = fields[1], fields[2], fields[3]
    if version ~= VERSION or not lock or not is_token(token) then
        refuse('LFDAMAGED', 'the mark %s of lock %s is damaged, or newer than stored form %s; ' ..
            'load a newer guard, or stop every holder and DEL it', quoted(key), quoted(name), VERSION)
    elseif lock ~= name then
        refuse('LFCONFLICT', 'the mark %s belongs to lock %s, not to %s',
            quoted(key), quoted(lock), quoted(name))
    end
    return token
end

-- Where any key can be evicted, a missing mark proves nothing. A user without INFO goes unchecked.
local function check_eviction(name)
    local memory = redis.pcall('INFO', 'memory')
    if not failed(memory) and string.find(memory, '\nmaxmemory_policy:allkeys', 1, true)
        and not string.find(memory, '\nmaxmemory:0\r', 1, true) then
        refuse('LFEVICTION', 'lock %s has no mark, and this server may have evicted it; ' ..
            'set maxmemory-policy to noeviction or a volatile policy', quoted(name))
    end
end

local function claim(key, name, token)
    check_token(name, token)
    local mark = read_mark(key, name)
    if not mark then
        check_eviction(name)
    elseif below(token, mark) then
        refuse('LFSTALE', 'stale token %s for lock %s: the mark is %s. Another holder has taken ' ..
            'over, or etcd was restored from a snapshot: then restore it with --bump-revision, ' ..
            'or stop every holder and reset the mark with DEL %s',
            token, quoted(name), mark, quoted(key))
    end
    if mark ~= token then
        redis.call('HSET', key, 'version', VERSION, 'lock', name, 'token', token)
    end
    redis.call('PERSIST', key)
end

-- A command without keys, such as FLUSHDB or SWAPDB, could take the marks with it.
local function check_command(command)
    if #command > WORDS_MAX then
        refuse('LFUSAGE', 'a guarded command has at most %d words', WORDS_MAX)
    end
    local keys = redis.pcall('COMMAND', 'GETKEYS', unpack(command))
    if failed(keys) then
        refuse('LFUSAGE', 'cannot guard %s: a guarded command must name its keys (%s)',
            quoted(command[1]), keys.err)
    end
    for _, key in ipairs(keys) do
        if is_mark_key(key) then
            refuse('LFUSAGE', 'a guarded command must not touch the mark %s', quoted(key))
        end
    end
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

register('leasefence_claim', {}, function(keys, args)
    if #keys ~= 1 or #args ~= 2 then
        refuse('LFUSAGE', 'usage: FCALL leasefence_claim 1 MARK NAME TOKEN')
    end
    claim(keys[1], args[1], args[2])
    return redis.status_reply('OK')
end)

register('leasefence_fence', {}, function(keys, args)
    if #keys < 1 or #args < 3 then
        refuse('LFUSAGE', 'usage: FCALL leasefence_fence NUMKEYS MARK KEY... NAME TOKEN COMMAND...')
    end
    local command = {}
    for i = 3, #args do
        command[i - 2] = args[i]
    end
    check_command(command)
    claim(keys[1], args[1], args[2])
    return redis.pcall(unpack(command))
end)

register('leasefence_mark', { 'no-writes' }, function(keys, args)
    if #keys ~= 1 or #args ~= 1 then
        refuse('LFUSAGE', 'usage: FCALL_RO leasefence_mark 1 MARK NAME')
    end
    return read_mark(keys[1], args[1])
end)
