
-- ---- Protected tables ----
--
-- Each has two triggers for a lock. The statement trigger sees TRUNCATE. The row trigger sees
-- writes that come through a parent, and PostgreSQL copies it to partitions. The first argument of
-- both is the lock's name. The statement trigger's second is its origin, the name that the table
-- given to protect() had then, and on that table's descendants a third says "inherited". The
-- origin is how unprotect() finds a partition that has been detached since.

CREATE OR REPLACE FUNCTION leasefence._refuse_write(member regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE 'leasefence: % is protected by lock %, whose fence this transaction has not passed',
        coalesce('table ' || member::text, 'a row'), to_json(name)
        USING ERRCODE = 'LF005',
            HINT = 'Open the transaction with leasefence.fence(name, token), for that name. '
                'To load a dump of data alone, set session_replication_role to replica.';
END
$$;

-- Anyone can forge a setting, so the token found there is checked against the mark again. A
-- statement that changes rows leaves that to their trigger.
CREATE OR REPLACE FUNCTION leasefence._require_fence() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    token CONSTANT bigint :=
        coalesce(leasefence._noted_token(TG_ARGV[0]), leasefence._token_noted_by_0_1(TG_ARGV[0]));
BEGIN
    IF token IS NULL OR ((TG_LEVEL = 'ROW' OR TG_OP = 'TRUNCATE')
        AND NOT leasefence._pin(TG_ARGV[0], token))
    THEN
        PERFORM leasefence._refuse_write(TG_RELID, TG_ARGV[0]);
    ELSIF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    RETURN NEW;
END
$$;

-- The guard's triggers on a table. In pg_trigger, each argument ends with a zero byte.
CREATE OR REPLACE FUNCTION leasefence._triggers(member regclass)
RETURNS TABLE (trigger_name name, lock text, per_row boolean, copied boolean, enabled boolean,
    origin text, inherited boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT tgname, convert_from(substr(tgargs, 1, first_end - 1), getdatabaseencoding()),
            tgtype & 1 = 1, tgparentid <> 0, tgenabled IN ('O', 'A'),
            CASE WHEN tgnargs > 1 THEN convert_from(
                substr(rest, 1, position(zero IN rest) - 1), getdatabaseencoding()) END,
            tgnargs > 2
        FROM pg_trigger, decode('00', 'hex') AS zero, position(zero IN tgargs) AS first_end,
            substr(tgargs, first_end + 1) AS rest
        WHERE tgrelid = member AND tgfoid = to_regproc('leasefence._require_fence') AND tgnargs > 0;
END
$$;

-- The origins of those parents of a table that this lock protects.
CREATE OR REPLACE FUNCTION leasefence._parent_origins(member regclass, name text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT array_agg(coalesce(origin, inhparent::regclass::text) ORDER BY inhseqno)
        FROM pg_inherits, leasefence._triggers(inhparent)
        WHERE inhrelid = member AND lock = name COLLATE "C" AND NOT per_row);
END
$$;

-- Each protected table whose parents the same lock does not protect.
CREATE OR REPLACE FUNCTION leasefence._roots() RETURNS TABLE (member regclass, lock text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT pg_class.oid::regclass, lock FROM pg_class, leasefence._triggers(pg_class.oid)
    WHERE relhastriggers AND NOT pg_is_other_temp_schema(relnamespace)
        AND leasefence._parent_origins(pg_class.oid, lock) IS NULL
    ORDER BY 1, 2
$$;

CREATE OR REPLACE FUNCTION leasefence._require_table(member regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind CONSTANT "char" := (SELECT relkind FROM pg_class WHERE oid = member);
BEGIN
    IF kind = 'f' THEN
        RAISE 'leasefence: foreign table % cannot be protected, nor be part of a protected table',
            member
            USING ERRCODE = 'wrong_object_type',
                DETAIL = 'Its server commits apart from the transaction that holds the fence.',
                HINT = 'Keep it out of the table, and guard its data on its own server.';
    ELSIF kind IS NULL OR kind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING MESSAGE = format('leasefence: %L is not a table', member);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION leasefence._set_statement_trigger(member regclass, name text,
    origin text, inherited boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER %I BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE '
        'ON %s EXECUTE FUNCTION leasefence._require_fence(%L, %L%s)',
        format('leasefence_%s_statement', to_hex(leasefence._gate(name))), member, name, origin,
        CASE WHEN inherited THEN ', inherited' END);
END
$$;

-- Gives a table and its descendants the triggers that they lack, and returns those that lacked one.
CREATE OR REPLACE FUNCTION leasefence._cover(member regclass, name text) RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    origins CONSTANT text[] := leasefence._parent_origins(member, name);
    row_trigger text := format('leasefence_%s_row', to_hex(leasefence._gate(name)));
    own record;
    lacking boolean;
BEGIN
    PERFORM leasefence._require_table(member);
    SELECT * INTO own FROM leasefence._triggers(member)
    WHERE lock = name COLLATE "C" AND NOT per_row;
    lacking := NOT FOUND;
    IF lacking OR (origins IS NOT NULL
        AND (own.origin IS NULL OR (own.inherited AND own.origin COLLATE "C" <> ALL (origins))))
    THEN
        PERFORM leasefence._set_statement_trigger(member, name,
            coalesce(origins[1], member::text), origins IS NOT NULL);
    END IF;

    -- A table cannot be attached if it has a trigger named like one that it would get a copy of.
    -- So each partitioned table numbers its own. 0.1.0 did not.
    IF (SELECT relkind = 'p' FROM pg_class WHERE oid = member) THEN
        PERFORM FROM leasefence._triggers(member)
        WHERE trigger_name = row_trigger COLLATE "C" AND NOT copied;
        IF FOUND THEN
            EXECUTE format('DROP TRIGGER %I ON %s', row_trigger, member);
        END IF;
        SELECT format('%s_%s', row_trigger, coalesce(max(split_part(tgname, '_', 4)::int), 0) + 1)
        INTO row_trigger FROM pg_trigger
        WHERE tgname ~ ('^' || row_trigger COLLATE "C" || '_[0-9]+$');
    END IF;
    PERFORM FROM leasefence._triggers(member) WHERE lock = name COLLATE "C" AND per_row;
    IF NOT FOUND THEN
        lacking := true;
        EXECUTE format('CREATE TRIGGER %I BEFORE INSERT OR UPDATE OR DELETE ON %s '
            'FOR EACH ROW EXECUTE FUNCTION leasefence._require_fence(%L)',
            row_trigger, member, name);
    END IF;

    IF lacking THEN
        RETURN NEXT member;
    END IF;
    RETURN QUERY SELECT leasefence._cover(inhrelid, name) FROM pg_inherits WHERE inhparent = member;
END
$$;

-- Drops the triggers of a table and its descendants, except where another parent needs them.
CREATE OR REPLACE FUNCTION leasefence._uncover(member regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doomed text;
BEGIN
    IF leasefence._parent_origins(member, name) IS NULL THEN
        FOR doomed IN
            SELECT trigger_name FROM leasefence._triggers(member) WHERE lock = name COLLATE "C"
        LOOP
            EXECUTE format('DROP TRIGGER %I ON %s', doomed, member);
        END LOOP;
        PERFORM leasefence._uncover(inhrelid, name) FROM pg_inherits WHERE inhparent = member;
    END IF;
END
$$;

-- Covers each table that the present transaction has just given a parent.
CREATE OR REPLACE FUNCTION leasefence._cover_new_children() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed CONSTANT oid[] := ARRAY(
        SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass);
BEGIN
    PERFORM leasefence._cover(inhrelid, lock) FROM (
        SELECT DISTINCT inhrelid, lock
        FROM pg_inherits, unnest(ARRAY[inhparent, inhrelid]) AS kin, leasefence._triggers(kin)
        WHERE (inhrelid = ANY (changed) OR inhparent = ANY (changed))
            AND age(pg_inherits.xmin) <= 0
    ) AS new_children;
    PERFORM leasefence._cover_rows(inhrelid, prefix, key) FROM (
        SELECT DISTINCT inhrelid, prefix, key
        FROM pg_inherits, leasefence._row_triggers(inhparent)
        WHERE (inhrelid = ANY (changed) OR inhparent = ANY (changed))
            AND age(pg_inherits.xmin) <= 0 AND key IS NOT NULL
    ) AS new_children;
END
$$;

-- Makes a table refuse writes from transactions that have not passed that lock's fence. Like the
-- next two, it runs with the caller's rights.
CREATE OR REPLACE FUNCTION leasefence.protect("table" regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM leasefence._require_table("table");
    PERFORM leasefence._set_statement_trigger("table", name, coalesce(min(origin), "table"::text),
        false)
    FROM leasefence._triggers("table") WHERE lock = name COLLATE "C" AND NOT inherited;
    PERFORM leasefence._cover("table", name);
END
$$;

CREATE OR REPLACE FUNCTION leasefence.unprotect("table" regclass, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_origin text;
BEGIN
    PERFORM leasefence._require_table("table"), leasefence._gate(name);
    IF leasefence._parent_origins("table", name) IS NOT NULL THEN
        RAISE 'leasefence: table % is protected by lock % through its parent',
            "table", to_json(name)
            USING ERRCODE = 'dependent_objects_still_exist',
                HINT = 'Unprotect the parent, or detach the table first.';
    END IF;
    SELECT coalesce(origin, "table"::text) INTO own_origin FROM leasefence._triggers("table")
    WHERE lock = name COLLATE "C" AND NOT per_row AND NOT inherited;
    PERFORM leasefence._uncover("table", name);
    PERFORM leasefence._uncover(member, name)
    FROM leasefence._roots() AS root JOIN LATERAL leasefence._triggers(member) USING (lock)
    WHERE lock = name COLLATE "C" AND inherited AND origin = own_origin COLLATE "C";
END
$$;

-- Adds or enables every trigger that a protected table or its descendant lacks, and lists them.
CREATE OR REPLACE FUNCTION leasefence.mend() RETURNS TABLE ("table" regclass, name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    enabling text;
BEGIN
    RETURN QUERY SELECT leasefence._cover(member, lock), lock FROM leasefence._roots();
    RETURN QUERY
        SELECT leasefence._cover_rows(member, prefix, key), prefix FROM leasefence._row_tables();
    FOR "table", name, enabling IN
        SELECT oid, lock, string_agg(format('ENABLE TRIGGER %I', trigger_name), ', ')
        FROM pg_class, LATERAL (
            SELECT trigger_name, lock, enabled FROM leasefence._triggers(oid)
            UNION ALL SELECT trigger_name, prefix, enabled FROM leasefence._row_triggers(oid)
        ) AS triggers
        WHERE relhastriggers AND NOT enabled AND NOT pg_is_other_temp_schema(relnamespace)
        GROUP BY oid, lock
    LOOP
        EXECUTE format('ALTER TABLE %s %s', "table", enabling);
        RETURN NEXT;
    END LOOP;
END
$$;
