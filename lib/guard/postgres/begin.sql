-- The leasefence guard for PostgreSQL 14 and later. Stored form 1. Safe to install twice.
--
--   A new holder commits, by itself:    SELECT leasefence.claim(name, token);
--   Each of its transactions opens:     SELECT leasefence.fence(name, token);
--   A table that insists on the fence:  SELECT leasefence.protect('stock', name);
--   A lock for each row:                SELECT leasefence.protect_rows('orders', 'order/', 'id');
--   Close gaps in protected tables:     SELECT * FROM leasefence.mend();
--   Read a mark:                        SELECT leasefence.mark(name);
--   Read the highest mark:              SELECT leasefence.highest_mark();
--   Prune old marks (owner only):       CALL leasefence.prune('order/', token);
--   Forget a mark (owner only):         SELECT leasefence.reset(name);
--   The wait for a frozen holder:       UPDATE leasefence.settings SET bound = '2s';
--
-- A writer's role needs:                GRANT USAGE ON SCHEMA leasefence TO writer;
-- An owner that is no superuser needs:  GRANT pg_signal_backend TO owner;
--
-- SQLSTATEs: LF001 stale, LF002 unclaimed, LF003 no valid token, LF004 damaged mark or newer form,
-- LF005 a write to a protected table without its fence, LF006 too many names in a transaction.
--
-- The script is one statement, so it is atomic by itself and can be a step of a larger transaction.
-- Functions whose names start with "_" may change in any release. An argument brings its caller's
-- collation along, so every comparison of lock names says COLLATE "C".
--
-- A SET clause costs as much as a query, so the helpers of a fence have none and rely on their
-- caller's. They must declare no variables, whose types the session's first caller would choose.

DO $install$
DECLARE
    callers_path CONSTANT text := pg_catalog.current_setting('search_path');
    callers_role CONSTANT text := pg_catalog.current_setting('role');
    callers_lock_timeout CONSTANT text := pg_catalog.current_setting('lock_timeout');
    guard_owner name;
    grantee text;
    root record;
BEGIN

SET LOCAL search_path = pg_catalog, pg_temp;

-- Installers take turns. The key spells "leasefen".
PERFORM pg_advisory_xact_lock(x'6c6561736566656e'::bigint);

-- Holders queue behind an installer that waits for a table's lock, so limit that wait.
IF callers_lock_timeout = '0' THEN
    SET LOCAL lock_timeout = '5s';
END IF;

-- What an upgrade adds must belong to the guard's owner, whoever runs it.
SELECT pg_get_userbyid(relowner) INTO guard_owner
FROM pg_class WHERE oid = to_regclass('leasefence.marks');
IF guard_owner <> current_user THEN
    PERFORM set_config('role', guard_owner, true);
END IF;

IF pg_has_role('pg_signal_backend', 'MEMBER') AND NOT pg_has_role('pg_signal_backend', 'USAGE') THEN
    RAISE 'leasefence: role % does not inherit pg_signal_backend (NOINHERIT), so its guard could '
        'not end a frozen holder', quote_ident(current_user)
        USING ERRCODE = 'insufficient_privilege',
            HINT = format('Before PostgreSQL 16: ALTER ROLE %1$I INHERIT. From 16: '
                'GRANT pg_signal_backend TO %1$I WITH INHERIT TRUE.', current_user);
END IF;

-- ---- Tables ----

IF to_regclass('leasefence.settings') IS NULL THEN
    IF to_regnamespace('leasefence') IS NULL THEN
        CREATE SCHEMA leasefence;
    END IF;
    CREATE TABLE leasefence.settings (
        only_row boolean NOT NULL DEFAULT true CHECK (only_row),
        version integer NOT NULL,
        bound interval NOT NULL CHECK (bound BETWEEN '0' AND '1 day')
    );
    CREATE TABLE leasefence.marks (
        name text COLLATE "C" PRIMARY KEY,
        token bigint NOT NULL CHECK (token >= 1),
        claimed_at timestamptz NOT NULL DEFAULT now(),
        claimed_in xid8 NOT NULL DEFAULT pg_current_xact_id()
    );

    -- ALTER DEFAULT PRIVILEGES may have handed the new tables to writers.
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) AS acl
        WHERE oid = 'leasefence.marks'::regclass AND acl.grantee <> relowner
    LOOP
        EXECUTE 'REVOKE INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER '
            'ON leasefence.marks, leasefence.settings FROM ' || grantee;
    END LOOP;
ELSIF EXISTS (SELECT FROM leasefence.settings WHERE version IS DISTINCT FROM 1) THEN
    RAISE 'leasefence: the installed guard is damaged, or newer than stored form 1'
        USING ERRCODE = 'LF004', HINT = 'Install it from a newer release.';
END IF;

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

-- A row from a dump or a publisher replaces the settings, and raises a mark but never lowers it.
CREATE OR REPLACE FUNCTION leasefence._merge_loaded_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF TG_TABLE_NAME = 'settings' THEN
        DELETE FROM leasefence.settings;
    ELSIF EXISTS (SELECT FROM leasefence.marks WHERE name = NEW.name) THEN
        UPDATE leasefence.marks
        SET token = NEW.token, claimed_at = NEW.claimed_at, claimed_in = NEW.claimed_in
        WHERE name = NEW.name AND token < NEW.token;
        RETURN NULL;
    END IF;
    RETURN NEW;
END
$$;

-- The floor is the row with the empty name. It stands in for every mark that is missing. This is a
-- trigger so that it also binds the claims of 0.1.0, whose script may be run again at any time.
-- It runs after the insert, which has waited for any prune of the same name.
CREATE OR REPLACE FUNCTION leasefence._check_new_mark() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        -- This insert, which is undone, fails with 40001 if the floor is newer than the snapshot.
        BEGIN
            INSERT INTO leasefence.marks (name, token) VALUES ('', 1) ON CONFLICT DO NOTHING;
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
            NULL;
        END;
    END IF;
    PERFORM leasefence._check_floor(NEW.name, NEW.token);
    RETURN NULL;
END
$$;

-- These steps lock claims out until the transaction ends, so they run only where they are missing.
IF (SELECT count(*) FROM pg_trigger
    WHERE tgrelid IN ('leasefence.settings'::regclass, 'leasefence.marks'::regclass)
        AND (tgname, tgenabled) IN
            (('owner_only', 'O'), ('merge_loaded_row', 'A'), ('check_new_mark', 'O'))) < 5
THEN
    -- Every installation has a row of settings, so a key would fail a load that disables triggers.
    ALTER TABLE leasefence.settings REPLICA IDENTITY FULL;
    IF to_regclass('leasefence.settings_pkey') IS NOT NULL THEN
        ALTER TABLE leasefence.settings DROP CONSTRAINT settings_pkey;
    END IF;

    -- A copy of the schema alone has no row to update. Unlike a trigger's, a rule's row is seen
    -- by the UPDATE that follows.
    CREATE OR REPLACE RULE supply_row AS ON UPDATE TO leasefence.settings DO ALSO
    INSERT INTO leasefence.settings (version, bound)
    SELECT 1, '2s' WHERE NOT EXISTS (SELECT FROM leasefence.settings);

    CREATE OR REPLACE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE
    ON leasefence.settings EXECUTE FUNCTION leasefence._owner_only();
    CREATE OR REPLACE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE
    ON leasefence.marks EXECUTE FUNCTION leasefence._owner_only();

    CREATE OR REPLACE TRIGGER merge_loaded_row BEFORE INSERT ON leasefence.settings
    FOR EACH ROW EXECUTE FUNCTION leasefence._merge_loaded_row();
    CREATE OR REPLACE TRIGGER merge_loaded_row BEFORE INSERT ON leasefence.marks
    FOR EACH ROW WHEN (NEW.claimed_at <> now()) EXECUTE FUNCTION leasefence._merge_loaded_row();
    ALTER TABLE leasefence.settings ENABLE ALWAYS TRIGGER merge_loaded_row;
    ALTER TABLE leasefence.marks ENABLE ALWAYS TRIGGER merge_loaded_row;

    -- A loaded mark may lie below the floor.
    CREATE OR REPLACE TRIGGER check_new_mark AFTER INSERT ON leasefence.marks
    FOR EACH ROW WHEN (NEW.claimed_at = now() AND NEW.name <> '')
    EXECUTE FUNCTION leasefence._check_new_mark();
END IF;

-- A snapshot from before the last installer's commit shows neither the table nor its row.
IF EXISTS (SELECT FROM pg_class WHERE oid = 'leasefence.settings'::regclass)
    AND NOT EXISTS (SELECT FROM leasefence.settings)
THEN
    INSERT INTO leasefence.settings (version, bound) VALUES (1, '2s');
END IF;
