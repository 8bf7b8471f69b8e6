
-- ---- Claims and fences ----

-- A copy can leave no row, or the target's beside the source's. A bound that someone chose wins.
CREATE OR REPLACE FUNCTION leasefence._bound() RETURNS interval
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(max(bound), '2s') FROM leasefence.settings WHERE bound <> '2s');
END
$$;

-- Checks a name, and gives the key of its gate: an advisory lock that fences share and a claim
-- takes alone. Both first share a badge, the key (gate XOR token), which shows their token in
-- pg_locks whatever the reader's snapshot. Gate and badge only order and identify transactions;
-- safety rests on the lock on the mark's row.
CREATE OR REPLACE FUNCTION leasefence._gate(name text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF name IS NULL OR octet_length(name) NOT BETWEEN 1 AND 1024 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'leasefence: a lock name has 1 to 1024 bytes';
    END IF;
    RETURN ('x' || encode(sha256(convert_to(name, getdatabaseencoding())), 'hex'))::bit(64)::bigint;
END
$$;

CREATE OR REPLACE FUNCTION leasefence._refuse_token(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'leasefence: token % for lock % is below 1 or missing', token, to_json(name)
        USING ERRCODE = 'LF003', HINT = 'Only an exclusive hold has a token.';
END
$$;

-- Counts one more name for this transaction. Each takes two entries of the server's lock table,
-- which all sessions share.
CREATE OR REPLACE FUNCTION leasefence._count_name() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF set_config('leasefence.names',
            (coalesce(nullif(current_setting('leasefence.names', true), '')::bigint, 0) + 1)::text,
            true)::bigint * 2
        > current_setting('max_locks_per_transaction')::bigint
            * current_setting('max_connections')::bigint
    THEN
        RAISE 'leasefence: a transaction can claim or fence at most % names',
            current_setting('leasefence.names')::bigint - 1
            USING ERRCODE = 'LF006', HINT = 'Split it, or raise max_locks_per_transaction.';
    END IF;
    RETURN true;
END
$$;

-- The other sessions inside a gate, and whether each shows a token below this one.
CREATE OR REPLACE FUNCTION leasefence._blockers(gate bigint, token bigint)
RETURNS TABLE (pid integer, stale boolean)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT held.pid, bool_or((key # gate) BETWEEN 1 AND token - 1)
    FROM pg_locks AS held, LATERAL (SELECT (classid::bigint << 32) | objid::bigint) AS lock (key)
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND held.pid IS DISTINCT FROM pg_backend_pid()
    GROUP BY held.pid, virtualtransaction
    HAVING bool_or(key = gate)
$$;

-- Ends the sessions under lower tokens, as far as the present role may.
CREATE OR REPLACE FUNCTION leasefence._evict(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    blocker integer;
BEGIN
    FOR blocker IN SELECT pid FROM leasefence._blockers(leasefence._gate(name), token) WHERE stale
    LOOP
        BEGIN
            PERFORM pg_terminate_backend(blocker);
        EXCEPTION WHEN insufficient_privilege THEN
            NULL; -- It may yet end by itself.
        END;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION leasefence._evict_as_owner(name text, token bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT leasefence._evict(name, token)
$$;

CREATE OR REPLACE FUNCTION leasefence._raise_mark(name text, token bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
BEGIN
    INSERT INTO leasefence.marks AS m (name, token) VALUES ($1, $2)
    ON CONFLICT ON CONSTRAINT marks_pkey
    DO UPDATE SET token = excluded.token, claimed_at = DEFAULT, claimed_in = DEFAULT
    WHERE m.token < excluded.token;
END
$$;

CREATE OR REPLACE FUNCTION leasefence._refuse_stale(name text, token bigint, mark text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'leasefence: stale token % for lock %: the mark is %. Another holder has taken over, '
        'or etcd was restored from a snapshot: then restore it with --bump-revision, '
        'or stop every holder and run `leasefence advance` or leasefence.reset(name)',
        token, to_json(name), mark
        USING ERRCODE = 'LF001';
END
$$;

-- For a name that has no mark.
CREATE OR REPLACE FUNCTION leasefence._check_floor(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    floor CONSTANT bigint := leasefence.mark('');
BEGIN
    IF token < floor THEN
        RAISE 'leasefence: stale token % for lock %: it has no mark, and marks up to % were '
            'pruned. Acquire the lock again. If etcd was restored from a snapshot, restore it with '
            '--bump-revision, or stop every holder and run `leasefence advance`',
            token, to_json(name), floor
            USING ERRCODE = 'LF001';
    END IF;
END
$$;

-- Locks the mark until the transaction ends; false if it is not this token, or if this transaction
-- raised it. Its callers and mark() turn sequential scans off, which would make SERIALIZABLE
-- transactions conflict with the claims of every other name.
CREATE OR REPLACE FUNCTION leasefence._pin(name text, token bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leasefence.marks AS m
    WHERE m.name = _pin.name COLLATE "C" AND m.token = _pin.token
        AND (m.claimed_in, m.claimed_at) <> (pg_current_xact_id(), now())
    FOR SHARE;
    RETURN FOUND;
END
$$;

-- A transaction notes each fence that it passes as a line of a setting: its id, the name in JSON,
-- and the token. A rollback to a savepoint undoes the note together with the locks. The notes are
-- spread over 64 settings, so that each stays short; a setting for each name would never be freed.
CREATE OR REPLACE FUNCTION leasefence._note_setting(name text) RETURNS text
LANGUAGE sql STABLE
RETURN 'leasefence.passed_' || (hashtext(name COLLATE "C") & 63)::text;

CREATE OR REPLACE FUNCTION leasefence._note_start(name text) RETURNS text
LANGUAGE sql STABLE
RETURN E'\n' || pg_current_xact_id()::text || to_json(name)::text;

CREATE OR REPLACE FUNCTION leasefence._noted_token(name text) RETURNS bigint
LANGUAGE sql STABLE
RETURN nullif(split_part(split_part(
    current_setting(leasefence._note_setting(name), true) COLLATE "C",
    leasefence._note_start(name), 2), E'\n', 1), '')::bigint;

-- The same for the fence of 0.1.0, which a transaction may have passed before an upgrade.
CREATE OR REPLACE FUNCTION leasefence._token_noted_by_0_1(name text) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN nullif(current_setting('leasefence.passed', true), '')::jsonb
        ->> (pg_current_xact_id() || ' ' || name);
END
$$;

-- The highest token claimed, or NULL.
CREATE OR REPLACE FUNCTION leasefence.mark(name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    mark bigint;
BEGIN
    SELECT m.token INTO mark FROM leasefence.marks AS m WHERE m.name = $1 COLLATE "C";
    IF FOUND AND (mark IS NULL OR mark < 1) THEN
        RAISE 'leasefence: the mark of lock % is damaged', to_json(name)
            USING ERRCODE = 'LF004', HINT = 'Stop every holder, then call leasefence.reset(name).';
    END IF;
    RETURN mark;
END
$$;

-- Raises the mark, once every transaction under a lower token has ended. It waits for them for
-- settings.bound, then ends their sessions: no timeout reaches a client that is frozen in COPY.
-- It has its caller's rights, so that a role can end its own sessions whoever owns the guard.
CREATE OR REPLACE FUNCTION leasefence.claim(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
DECLARE
    gate CONSTANT bigint := leasefence._gate(name);
    -- A claim that is always cancelled within the bound would never get past a frozen holder.
    timeout CONSTANT interval := nullif(current_setting('statement_timeout')::interval, '0');
    evict_at CONSTANT timestamptz := clock_timestamp() + least(leasefence._bound(), timeout / 2);
    give_up_at CONSTANT timestamptz := evict_at + '5s';
    wait_ms bigint;
    inside boolean := false;
    mark bigint;
BEGIN
    IF token IS NULL OR token < 1 THEN
        PERFORM leasefence._refuse_token(name, token);
    END IF;
    LOOP
        mark := leasefence.mark(name);
        IF mark > token THEN
            PERFORM leasefence._refuse_stale(name, token, mark::text);
        ELSIF mark = token THEN
            RETURN;
        END IF;
        EXIT WHEN inside;
        IF wait_ms IS NULL THEN -- the first turn
            PERFORM leasefence._count_name(), pg_advisory_xact_lock_shared(gate # token);
        END IF;

        IF clock_timestamp() >= give_up_at THEN
            RAISE lock_not_available USING
                MESSAGE = format('leasefence: token %s cannot claim lock %s: it is blocked by %s',
                    token, to_json(name),
                    (SELECT coalesce(string_agg(coalesce('process ' || pid,
                        'a prepared transaction'), ', '), 'transactions that come and go')
                     FROM leasefence._blockers(gate, token))),
                HINT = 'To end a stale session of another role, the owner of the guard must '
                    'inherit pg_signal_backend (a NOINHERIT role does not), '
                    'or be a superuser if that session is. '
                    'A session whose token is not lower is never ended.';
        ELSIF clock_timestamp() >= evict_at THEN
            PERFORM leasefence._evict_as_owner(name, token);
            PERFORM leasefence._evict(name, token);
        END IF;

        -- Waiting in line, unlike polling, keeps new stale transactions out meanwhile.
        wait_ms := ceil(1000 * extract(epoch FROM evict_at - clock_timestamp()));
        PERFORM set_config('lock_timeout', greatest(wait_ms, 100)::text, true);
        BEGIN
            PERFORM pg_advisory_xact_lock(gate);
            inside := true;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            NULL;
        END;
    END LOOP;

    PERFORM leasefence._raise_mark(name, token);
    -- The trigger that checks this too is off after a failed load with --disable-triggers.
    IF mark IS NULL THEN
        PERFORM leasefence._check_floor(name, token);
    END IF;
END
$$;

-- Says why a fence found no mark to lock.
CREATE OR REPLACE FUNCTION leasefence._refuse_fence(name text, token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark CONSTANT bigint := leasefence.mark(name);
BEGIN
    IF mark > token THEN
        PERFORM leasefence._refuse_stale(name, token, mark::text);
    ELSIF mark IS NULL THEN
        PERFORM leasefence._check_floor(name, token);
    END IF;
    -- After a claim in this transaction, its snapshot may miss the last holder's writes, and a
    -- rollback would undo the mark.
    RAISE 'leasefence: unclaimed token % for lock %: %', token, to_json(name),
        CASE WHEN mark = token THEN 'its claim is not committed'
            ELSE 'the mark is ' || coalesce(mark::text, 'not set') END
        USING ERRCODE = 'LF002',
            HINT = 'Commit leasefence.claim(name, token) before this transaction begins.';
END
$$;

-- _pin for a transaction that keeps one snapshot.
CREATE OR REPLACE FUNCTION leasefence._pin_in_snapshot(name text, token bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
BEGIN
    RETURN leasefence._pin(name, token);
EXCEPTION WHEN serialization_failure THEN
    -- A failure with a detail is a read/write dependency, which a retry cures.
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    IF detail <> '' THEN
        RAISE;
    END IF;
    PERFORM leasefence._refuse_stale(name, token, 'newer than this transaction''s snapshot');
END
$$;

-- Fails unless the mark is this token, and keeps it so until the transaction ends. It assigns
-- results that it does not need, because PERFORM would start a query for each.
CREATE OR REPLACE FUNCTION leasefence.fence(name text, token bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    gate CONSTANT bigint := leasefence._gate(name);
    setting CONSTANT text := leasefence._note_setting(name);
    notes CONSTANT text COLLATE "C" := coalesce(current_setting(setting, true), '');
    note CONSTANT text COLLATE "C" := leasefence._note_start(name) || token::text || E'\n';
    ignored boolean;
BEGIN
    IF token IS NULL OR token < 1 THEN
        PERFORM leasefence._refuse_token(name, token);
    END IF;
    IF strpos(notes, note) = 0 THEN
        ignored := leasefence._count_name() AND set_config(setting, note || notes, true) IS NULL;
    END IF;
    ignored := pg_advisory_xact_lock_shared(gate # token) IS NULL
        OR pg_advisory_xact_lock_shared(gate) IS NULL;
    IF NOT (CASE WHEN current_setting('transaction_isolation') = 'read committed'
        THEN leasefence._pin(name, token) ELSE leasefence._pin_in_snapshot(name, token) END)
    THEN
        PERFORM leasefence._refuse_fence(name, token);
    END IF;
END
$$;

