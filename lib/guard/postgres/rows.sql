-- ---- Tables with a lock for each row ----
--
-- Each has four triggers, whose argument is the prefix of the locks' names. Those for INSERT,
-- UPDATE and DELETE check in their WHEN clause, where PostgreSQL itself keeps track of the key's
-- column. They are AFTER triggers, which see the row as it is stored. The fourth refuses TRUNCATE.

-- Fails, or gives false, so that the trigger need not run.
CREATE OR REPLACE FUNCTION leasefence._require_row_fence(name text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF name IS NULL THEN
        RAISE 'leasefence: a row whose key is NULL has no lock' USING ERRCODE = 'LF005';
    ELSIF NOT leasefence._pin(name,
        coalesce(leasefence._noted_token(name), leasefence._token_noted_by_0_1(name)))
    THEN
        PERFORM leasefence._refuse_write(NULL, name);
    END IF;
    RETURN false;
END
$$;

-- Those triggers on a table. `key` is NULL for the one that sees TRUNCATE.
CREATE OR REPLACE FUNCTION leasefence._row_triggers(member regclass)
RETURNS TABLE (trigger_name name, prefix text, event text, key name, enabled boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT tgname, convert_from(substr(tgargs, 1, length(tgargs) - 1), getdatabaseencoding()),
            CASE tgtype & 60 WHEN 4 THEN 'INSERT' WHEN 8 THEN 'DELETE' WHEN 16 THEN 'UPDATE'
                ELSE 'TRUNCATE' END,
            -- A partition's copy of a trigger records no column, so ask the original.
            (WITH RECURSIVE origin (id, parent) AS (
                VALUES (t.oid, t.tgparentid)
                UNION ALL SELECT oid, tgparentid FROM pg_trigger JOIN origin ON oid = parent)
             SELECT attname FROM origin JOIN pg_depend ON objid = id
                JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
             WHERE classid = 'pg_trigger'::regclass AND refclassid = 'pg_class'::regclass LIMIT 1),
            tgenabled IN ('O', 'A')
        FROM pg_trigger AS t
        WHERE tgrelid = member AND tgfoid = to_regproc('leasefence._refuse_truncate');
END
$$;

-- Each table whose rows are protected.
CREATE OR REPLACE FUNCTION leasefence._row_tables()
RETURNS TABLE (member regclass, prefix text, key name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT oid::regclass, prefix, key FROM pg_class, leasefence._row_triggers(oid)
    WHERE relhastriggers AND key IS NOT NULL AND NOT pg_is_other_temp_schema(relnamespace)
    ORDER BY 1, 2
$$;

-- A partition that was detached has lost the other three triggers, and with them its protection.
CREATE OR REPLACE FUNCTION leasefence._refuse_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM leasefence._row_triggers(TG_RELID) WHERE key IS NOT NULL) THEN
        RAISE 'leasefence: each row of table % has its own lock, so TRUNCATE is refused',
            TG_RELID::regclass
            USING ERRCODE = 'LF005', HINT = 'Call leasefence.unprotect_rows first.';
    END IF;
    RETURN NULL;
END
$$;

-- Gives a table and its descendants the triggers that they lack, and returns those that lacked one.
CREATE OR REPLACE FUNCTION leasefence._cover_rows(member regclass, prefix text, key name)
RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    check_new CONSTANT text :=
        format('leasefence._require_row_fence(%L || NEW.%I::text)', prefix, key);
    check_old CONSTANT text :=
        format('leasefence._require_row_fence(%L || OLD.%I::text)', prefix, key);
    missing record;
    number bigint;
BEGIN
    PERFORM leasefence._require_table(member);
    FOR missing IN
        SELECT * FROM (VALUES
            ('INSERT', check_new),
            ('UPDATE', format('%s OR (NEW.%I::text COLLATE "C" IS DISTINCT FROM OLD.%2$I::text '
                'AND %3$s)', check_old, key, check_new)),
            ('DELETE', check_old),
            ('TRUNCATE', NULL)) AS wanted (event, condition)
        WHERE NOT EXISTS (SELECT FROM leasefence._row_triggers(member) AS t
            WHERE t.event = wanted.event AND t.prefix = $2 COLLATE "C"
                AND (t.key IS NULL OR t.key = $3 COLLATE "C"))
    LOOP
        -- A table cannot be attached if it has a trigger named like one of its new parent's.
        IF number IS NULL THEN
            SELECT coalesce(max(split_part(tgname, '_', 3)::bigint), 0) + 1 INTO number
            FROM pg_trigger WHERE tgname ~ '^leasefence_rows_[0-9]+_';
            RETURN NEXT member;
        END IF;
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s %s '
            'EXECUTE FUNCTION leasefence._refuse_truncate(%L)',
            format('leasefence_rows_%s_%s', number, lower(missing.event)), missing.event, member,
            'FOR EACH ROW WHEN (' || missing.condition || ')', prefix);
    END LOOP;
    RETURN QUERY SELECT leasefence._cover_rows(inhrelid, prefix, key)
    FROM pg_inherits WHERE inhparent = member;
END
$$;

-- Makes each row refuse writes from transactions that have not passed the fence of the lock whose
-- name is the prefix and then the row's key. Like the next, it runs with the caller's rights.
CREATE OR REPLACE FUNCTION leasefence.protect_rows("table" regclass, prefix text, key name)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_type regtype;
BEGIN
    PERFORM leasefence._require_table("table"), leasefence._gate(prefix);
    SELECT coalesce(nullif(typbasetype, 0), atttypid) INTO key_type
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = "table" AND attname = key COLLATE "C" AND attnum > 0;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('leasefence: table %s has no column %I', "table", key);
    ELSIF key_type <> ALL ('{int2, int4, int8, text, varchar, bpchar, uuid}'::regtype[]) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('leasefence: a key must be an integer, text or a uuid, not %s', key_type),
            DETAIL = 'The text of other types can depend on settings, or differ for equal values.';
    END IF;
    PERFORM leasefence._cover_rows("table", prefix, key);
END
$$;

CREATE OR REPLACE FUNCTION leasefence.unprotect_rows("table" regclass, prefix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doomed text;
BEGIN
    PERFORM leasefence._require_table("table"), leasefence._gate(prefix);
    IF EXISTS (SELECT FROM pg_inherits, leasefence._row_triggers(inhparent) AS t
        WHERE inhrelid = "table" AND t.prefix = $2 COLLATE "C")
    THEN
        RAISE 'leasefence: the rows of table % are protected through its parent', "table"
            USING ERRCODE = 'dependent_objects_still_exist',
                HINT = 'Unprotect the parent, or detach the table first.';
    END IF;
    FOR doomed IN
        SELECT trigger_name FROM leasefence._row_triggers("table") AS t
        WHERE t.prefix = $2 COLLATE "C"
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', doomed, "table");
    END LOOP;
    -- A child stays protected if another of its parents is.
    PERFORM leasefence.unprotect_rows(child.inhrelid, $2) FROM pg_inherits AS child
    WHERE child.inhparent = "table" AND NOT EXISTS (
        SELECT FROM pg_inherits AS other, leasefence._row_triggers(other.inhparent) AS t
        WHERE other.inhrelid = child.inhrelid AND t.prefix = $2 COLLATE "C");
END
$$;

