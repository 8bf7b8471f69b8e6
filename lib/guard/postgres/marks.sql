-- ---- Looking after the marks ----

-- The highest of all marks and the floor, or NULL.
CREATE OR REPLACE FUNCTION leasefence.highest_mark() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT max(token) FROM leasefence.marks);
END
$$;

-- Forgets a mark and says whether there was one. Any token can then claim, so stop every holder
-- first. It runs with the caller's rights, so no grant on functions lets a writer use it.
CREATE OR REPLACE FUNCTION leasefence.reset(name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM leasefence.marks AS m WHERE m.name = reset.name COLLATE "C";
    RETURN FOUND;
END
$$;
-- Prunes among the next 10,000 names after `previous`, and raises the floor in the same step.
-- `last` is NULL once the prefix has no more names. A mark that is in use stays.
CREATE OR REPLACE FUNCTION leasefence._prune_batch(prefix text, through bigint, previous text,
    OUT last text, OUT pruned bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET enable_bitmapscan = off AS $$
BEGIN
    IF prefix IS NULL OR through IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'leasefence: prune needs a prefix and a token';
    END IF;
    SELECT max(name) INTO last FROM (
        SELECT name FROM leasefence.marks
        WHERE name > previous COLLATE "C" AND name >= prefix COLLATE "C" ORDER BY name LIMIT 10000
    ) AS batch WHERE starts_with(name, prefix COLLATE "C");

    WITH gone AS (
        DELETE FROM leasefence.marks WHERE name = ANY (ARRAY(
            SELECT name FROM leasefence.marks
            WHERE name > previous COLLATE "C" AND name >= prefix COLLATE "C"
                AND name <= last COLLATE "C" AND token BETWEEN 1 AND through
            FOR UPDATE SKIP LOCKED))
        RETURNING token
    ), floor AS (
        INSERT INTO leasefence.marks AS m (name, token)
        SELECT '', max(token) FROM gone HAVING count(*) > 0
        ON CONFLICT ON CONSTRAINT marks_pkey
        DO UPDATE SET token = excluded.token, claimed_at = DEFAULT, claimed_in = DEFAULT
        WHERE m.token < excluded.token
    )
    SELECT count(*) INTO pruned FROM gone;
END
$$;

-- Deletes the marks up to a token whose names start with the prefix, and counts them. It commits
-- each batch, so that no claim waits long. That rules out a SET clause. It has the caller's rights.
CREATE OR REPLACE PROCEDURE leasefence.prune(prefix text, through bigint,
    INOUT pruned bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    previous pg_catalog.text := '';
    count bigint;
BEGIN
    pruned := 0;
    WHILE previous IS NOT NULL LOOP
        SELECT * INTO previous, count FROM leasefence._prune_batch(prefix, through, previous);
        pruned := pruned OPERATOR(pg_catalog.+) count;
        COMMIT;
    END LOOP;
END
$$;

