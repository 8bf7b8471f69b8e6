-- The leasefence guard for PostgreSQL 14 and later. Stored form 1. Safe to install twice.
--
--   A new holder commits, by itself:    SELECT leasefence.claim(name, token);
--   Each of its transactions opens:     SELECT leasefence.fence(name, token);
--   A table that insists on the fence:  SELECT leasefence.protect('stock', name);
--   Read a mark:                        SELECT leasefence.mark(name);
--   Forget a mark (owner only):         SELECT leasefence.reset(name);
--   The wait for a frozen holder:       UPDATE leasefence.settings SET bound = '2s';
--
-- A writer's role needs:                GRANT USAGE ON SCHEMA leasefence TO writer;
-- An owner that is no superuser needs:  GRANT pg_signal_backend TO owner;
--
-- SQLSTATEs: LF001 stale, LF002 unclaimed, LF003 no valid token, LF004 damaged mark or newer form,
-- LF005 a write to a protected table without its fence.

BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL client_min_messages = warning;
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    -- Installers take turns. The key spells "leasefen".
    PERFORM pg_advisory_xact_lock(x'6c6561736566656e'::bigint);

    IF to_regclass('leasefence.settings') IS NOT NULL THEN
        IF (SELECT version FROM leasefence.settings) IS DISTINCT FROM 1 THEN
            RAISE 'leasefence: the installed guard is damaged, or newer than stored form 1'
                USING ERRCODE = 'LF004', HINT = 'Install it from a newer release.';
        END IF;
        RETURN;
    END IF;

    IF to_regnamespace('leasefence') IS NULL THEN
        CREATE SCHEMA leasefence;
    END IF;
    CREATE TABLE leasefence.settings (
        only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        version integer NOT NULL,
        bound interval NOT NULL CHECK (bound BETWEEN '0' AND '1 day')
    );
    INSERT INTO leasefence.settings (version, bound) VALUES (1, '2s');
    CREATE TABLE leasefence.marks (
        name text COLLATE "C" PRIMARY KEY,
        token bigint NOT NULL CHECK (token >= 1),
        claimed_at timestamptz NOT NULL DEFAULT now(),
        claimed_in xid8 NOT NULL DEFAULT pg_current_xact_id()
    );

    -- ALTER DEFAULT PRIVILEGES may have handed the new tables to writers.
    DECLARE
        grantee text;
    BEGIN
        FOR grantee IN
            SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
            FROM pg_class, aclexplode(relacl) AS acl
            WHERE oid = 'leasefence.marks'::regclass AND acl.grantee <> relowner
        LOOP
            EXECUTE 'REVOKE INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER '
                'ON leasefence.marks, leasefence.settings FROM ' || grantee;
        END LOOP;
    END;
END
$$;

-- ---- Internal: functions whose names start with "_" may change in any release ----

-- Keeps out pg_write_all_data, and roles that got a blanket GRANT ALL ON ALL TABLES.
CREATE OR REPLACE FUNCTION leasefence._owner_only() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('leasefence: only its owner may change %s', TG_RELID::regclass);
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE
ON leasefence.marks EXECUTE FUNCTION leasefence._owner_only();
CREATE OR REPLACE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE
ON leasefence.settings EXECUTE FUNCTION leasefence._owner_only();

-- Checks a name, and gives the key of its gate: an advisory lock that fences share and a claim
-- takes alone. Both first share a badge, the key (gate XOR token), which shows their token in
-- pg_locks whatever the reader's snapshot. Gate and badge only order and identify transactions;
-- safety rests on the lock on the mark's row.
CREATE OR REPLACE FUNCTION leasefence._gate(name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF name IS NULL OR octet_length(name) NOT BETWEEN 1 AND 1024 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'leasefence: a lock name has 1 to 1024 bytes';
    END IF;
    RETURN ('x' || encode(sha256(convert_to(name, getdatabaseencoding())), 'hex'))::bit(64)::bigint;
END
$$;

CREATE OR REPLACE FUNCTION leasefence._show_badge(name text, token bigint, gate bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF token IS NULL OR token < 1 THEN
        RAISE 'leasefence: token % for lock % is below 1 or missing', token, to_json(name)
            USING ERRCODE = 'LF003', HINT = 'Only an exclusive hold has a token.';
    END IF;
    PERFORM pg_advisory_xact_lock_shared(gate # token);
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

CREATE OR REPLACE FUNCTION leasefence._refuse_stale(name text, token bigint, mark text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'leasefence: stale token % for lock %: the mark is %. Another holder has taken over, '
        'or etcd was restored from a snapshot: then restore it with --bump-revision, '
        'or stop every holder and call leasefence.reset(name)', token, to_json(name), mark
        USING ERRCODE = 'LF001';
END
$$;

-- Locks the mark until the transaction ends; false if it is not this token, or if this transaction
-- raised it. Here and in mark(), a sequential scan would make SERIALIZABLE transactions conflict
-- with the claims of every other name.
CREATE OR REPLACE FUNCTION leasefence._pin(name text, token bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM leasefence.marks AS m
    WHERE m.name = _pin.name AND m.token = _pin.token
        AND (m.claimed_in, m.claimed_at) <> (pg_current_xact_id(), now())
    FOR SHARE;
    RETURN FOUND;
END
$$;

-- The fences that this transaction says it has passed: {"<transaction id> <name>": token}.
-- A rollback to a savepoint undoes the setting together with the locks.
CREATE OR REPLACE FUNCTION leasefence._passed() RETURNS jsonb
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('leasefence.passed', true), ''), '{}')::jsonb;

-- Anyone can forge a setting, so the token found there is checked against the mark again.
CREATE OR REPLACE FUNCTION leasefence._require_fence() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := TG_ARGV[0];
    token CONSTANT bigint := leasefence._passed() ->> (pg_current_xact_id() || ' ' || name);
BEGIN
    IF NOT leasefence._pin(name, token) THEN
        RAISE 'leasefence: table % is protected by lock %, whose fence this transaction has not passed',
            TG_RELID::regclass, to_json(name)
            USING ERRCODE = 'LF005',
                HINT = 'Open the transaction with leasefence.fence(name, token), for that name.';
    END IF;
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    RETURN NEW;
END
$$;

-- A table and all that inherit from it or are its partitions, parents first.
CREATE OR REPLACE FUNCTION leasefence._family(root regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = root AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('leasefence: %L is not a table', root);
    END IF;
    RETURN QUERY
        WITH RECURSIVE family (member, depth) AS (
            SELECT root::oid, 0
            UNION
            SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = member
        )
        SELECT member::regclass FROM family ORDER BY depth;
END
$$;

-- ---- Public ----

-- The highest token claimed, or NULL.
CREATE OR REPLACE FUNCTION leasefence.mark(name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    mark bigint;
BEGIN
    SELECT m.token INTO mark FROM leasefence.marks AS m WHERE m.name = $1;
    IF FOUND AND (mark IS NULL OR mark < 1) THEN
        RAISE 'leasefence: the mark of lock % is damaged', to_json(name)
            USING ERRCODE = 'LF004', HINT = 'Stop every holder, then call leasefence.reset(name).';
    END IF;
    RETURN mark;
END
$$;

-- Raises the mark, once every transaction under a lower token has ended. It waits for them for
-- settings.bound, then ends their sessions: no timeout reaches a client that is frozen in COPY.
CREATE OR REPLACE FUNCTION leasefence.claim(name text, token bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
DECLARE
    gate CONSTANT bigint := leasefence._gate(name);
    evict_at CONSTANT timestamptz := clock_timestamp() + (SELECT bound FROM leasefence.settings);
    give_up_at CONSTANT timestamptz := evict_at + '5s';
    wait_ms bigint;
    inside boolean := false;
    mark bigint;
    blocker integer;
BEGIN
    IF evict_at IS NULL THEN
        RAISE 'leasefence: the guard is damaged: leasefence.settings is empty'
            USING ERRCODE = 'LF004';
    END IF;
    PERFORM leasefence._show_badge(name, token, gate);
    LOOP
        mark := leasefence.mark(name);
        IF mark > token THEN
            PERFORM leasefence._refuse_stale(name, token, mark::text);
        ELSIF mark = token THEN
            RETURN;
        END IF;
        EXIT WHEN inside;

        IF clock_timestamp() >= give_up_at THEN
            RAISE lock_not_available USING
                MESSAGE = format('leasefence: token %s cannot claim lock %s: it is blocked by %s',
                    token, to_json(name),
                    (SELECT coalesce(string_agg(coalesce('process ' || pid,
                        'a prepared transaction'), ', '), 'transactions that come and go')
                     FROM leasefence._blockers(gate, token))),
                HINT = 'To end a stale session, the owner of leasefence.claim needs '
                    'pg_signal_backend, or must be a superuser if that session is. '
                    'A session whose token is not lower is never ended.';
        ELSIF clock_timestamp() >= evict_at THEN
            FOR blocker IN SELECT pid FROM leasefence._blockers(gate, token) WHERE stale LOOP
                BEGIN
                    PERFORM pg_terminate_backend(blocker);
                EXCEPTION WHEN insufficient_privilege THEN
                    NULL; -- It may yet end by itself.
                END;
            END LOOP;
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

    PERFORM set_config('lock_timeout', '5s', true);
    INSERT INTO leasefence.marks AS m (name, token) VALUES (claim.name, claim.token)
    ON CONFLICT ON CONSTRAINT marks_pkey
    DO UPDATE SET token = excluded.token, claimed_at = DEFAULT, claimed_in = DEFAULT
    WHERE m.token < excluded.token;
END
$$;

-- Fails unless the mark is this token, and keeps it so until the transaction ends.
CREATE OR REPLACE FUNCTION leasefence.fence(name text, token bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gate CONSTANT bigint := leasefence._gate(name);
    mark bigint;
    pinned boolean;
    detail text;
BEGIN
    PERFORM leasefence._show_badge(name, token, gate);
    PERFORM pg_advisory_xact_lock_shared(gate);

    mark := leasefence.mark(name);
    IF mark > token THEN
        PERFORM leasefence._refuse_stale(name, token, mark::text);
    ELSIF mark IS DISTINCT FROM token THEN
        RAISE 'leasefence: unclaimed token % for lock %: the mark is %',
            token, to_json(name), coalesce(mark::text, 'not set')
            USING ERRCODE = 'LF002',
                HINT = 'Commit leasefence.claim(name, token) before this transaction begins.';
    END IF;

    IF current_setting('transaction_isolation') IN ('read committed', 'read uncommitted') THEN
        pinned := leasefence._pin(name, token);
    ELSE
        BEGIN
            pinned := leasefence._pin(name, token);
        EXCEPTION WHEN serialization_failure THEN
            -- A failure with a detail is a read/write dependency, which a retry cures.
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            IF detail <> '' THEN
                RAISE;
            END IF;
            PERFORM leasefence._refuse_stale(name, token, 'newer than this transaction''s snapshot');
        END;
    END IF;
    IF NOT pinned THEN
        -- Its snapshot may miss the last holder's writes, and a rollback would undo the mark.
        RAISE 'leasefence: unclaimed token % for lock %: its claim is not committed',
            token, to_json(name)
            USING ERRCODE = 'LF002',
                HINT = 'Commit leasefence.claim(name, token) before this transaction begins.';
    END IF;

    PERFORM set_config('leasefence.passed', (leasefence._passed() ||
        jsonb_build_object(pg_current_xact_id() || ' ' || name, token))::text, true);
END
$$;

-- Makes a table refuse writes from transactions that have not passed that lock's fence. It runs
-- with the caller's rights. The statement trigger sees TRUNCATE; the row trigger sees writes that
-- come through a parent, and PostgreSQL copies it to later partitions.
CREATE OR REPLACE FUNCTION leasefence.protect("table" regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefix CONSTANT text := 'leasefence_' || to_hex(leasefence._gate(name));
    member regclass;
BEGIN
    FOR member IN SELECT leasefence._family("table") LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER %I BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE '
            'ON %s EXECUTE FUNCTION leasefence._require_fence(%L)',
            prefix || '_statement', member, name);
        CONTINUE WHEN EXISTS (SELECT FROM pg_trigger
            WHERE tgrelid = member AND tgname = prefix || '_row' AND tgparentid <> 0);
        EXECUTE format('CREATE OR REPLACE TRIGGER %I BEFORE INSERT OR UPDATE OR DELETE '
            'ON %s FOR EACH ROW EXECUTE FUNCTION leasefence._require_fence(%L)',
            prefix || '_row', member, name);
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION leasefence.unprotect("table" regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    prefix CONSTANT text := 'leasefence_' || to_hex(leasefence._gate(name));
    member regclass;
BEGIN
    FOR member IN SELECT leasefence._family("table") LOOP
        EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', prefix || '_statement', member);
        EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', prefix || '_row', member);
    END LOOP;
END
$$;

-- Forgets a mark and says whether there was one. Any token can then claim, so stop every holder
-- first. It runs with the caller's rights, so no grant on functions lets a writer use it.
CREATE OR REPLACE FUNCTION leasefence.reset(name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM leasefence.marks AS m WHERE m.name = reset.name;
    RETURN FOUND;
END
$$;

-- USAGE on the schema is the one grant that a writer needs, whatever the default privileges are.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA leasefence TO PUBLIC;

COMMIT;
