-- The leasefence guard for SQLite. Stored form 1. Safe to install twice, and inside a transaction.
--
--   Protect a table:  leasefence schema sqlite --protect TABLE --lock NAME
--   Claim, to write:  leasefence schema sqlite --hold
--   Check a token:    INSERT INTO leasefence_fence VALUES (name, token);
--   Read a mark:      SELECT token FROM leasefence_marks WHERE name = ...;
--   Prune old marks:  INSERT INTO leasefence_prune VALUES (prefix, token);
--   Forget a mark:    DELETE FROM leasefence_marks WHERE name = ...;

CREATE TABLE IF NOT EXISTS leasefence_version (version INTEGER NOT NULL);

-- The first statement of a transaction must write: after a read, SQLite waits for no other writer.
SAVEPOINT leasefence_install;
INSERT INTO leasefence_version SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM leasefence_version);

CREATE TABLE IF NOT EXISTS leasefence_marks (
    name TEXT NOT NULL PRIMARY KEY,
    token INTEGER NOT NULL
) WITHOUT ROWID;

CREATE VIEW IF NOT EXISTS leasefence_fence AS SELECT name, token FROM leasefence_marks;

-- A view converts no types, so every use of a value casts it. No statement here can meet a
-- conflict, because the caller's OR IGNORE or OR REPLACE would decide its outcome.
CREATE TRIGGER IF NOT EXISTS leasefence_fence_insert INSTEAD OF INSERT ON leasefence_fence
BEGIN
    SELECT RAISE(ROLLBACK, 'leasefence: the guard is damaged, or newer than stored form 1')
    WHERE (SELECT max(version) FROM leasefence_version) IS NOT 1;

    SELECT RAISE(ROLLBACK, 'leasefence: a lock name has 1 to 1024 bytes')
    WHERE coalesce(length(CAST(NEW.name AS BLOB)), 0) / length(CAST('x' AS BLOB))
        NOT BETWEEN 1 AND 1024;

    -- Some drivers bind every number as a real, which is exact below 2^53.
    SELECT RAISE(ROLLBACK, 'leasefence: malformed token: it must be a whole number below 2^63')
    WHERE CASE typeof(NEW.token)
        WHEN 'real' THEN NEW.token <> round(NEW.token) OR NEW.token >= 9007199254740992
        ELSE CAST(CAST(NEW.token AS INTEGER) AS TEXT) <> CAST(NEW.token AS TEXT)
    END;

    SELECT RAISE(ROLLBACK, 'leasefence: the token is below 1 or missing; only an exclusive hold has a token')
    WHERE coalesce(CAST(NEW.token AS INTEGER), 0) < 1;

    SELECT CASE
        WHEN typeof(token) <> 'integer' OR token < 1 THEN
            RAISE(ROLLBACK, 'leasefence: the mark of this lock is damaged; stop every holder, then delete its row from leasefence_marks')
        WHEN token > CAST(NEW.token AS INTEGER) THEN
            RAISE(ROLLBACK, 'leasefence: stale token: this lock has a higher mark in leasefence_marks. Another holder has taken over, or etcd was restored from a snapshot: then restore it with --bump-revision, or stop every holder and either run `leasefence advance` or reset the mark by deleting its row')
    END
    FROM leasefence_marks WHERE name = CAST(NEW.name AS TEXT);

    UPDATE leasefence_marks SET token = CAST(NEW.token AS INTEGER)
    WHERE name = CAST(NEW.name AS TEXT) AND token < CAST(NEW.token AS INTEGER);

    INSERT INTO leasefence_marks (name, token)
    SELECT CAST(NEW.name AS TEXT), CAST(NEW.token AS INTEGER)
    WHERE NOT EXISTS (SELECT 1 FROM leasefence_marks WHERE name = CAST(NEW.name AS TEXT));
END;

-- The row with the empty name is the floor, which stands in for every mark that is missing. Its
-- check is a trigger of its own, so that it also binds the claims of a guard that 0.1.0 installed.
CREATE TRIGGER IF NOT EXISTS leasefence_marks_floor BEFORE INSERT ON leasefence_marks
WHEN NEW.name <> ''
BEGIN
    SELECT CASE
        WHEN typeof(token) <> 'integer' OR token < 1 THEN
            RAISE(ROLLBACK, 'leasefence: the floor is damaged; stop every holder, then delete the row with the empty name from leasefence_marks')
        WHEN token > NEW.token THEN
            RAISE(ROLLBACK, 'leasefence: stale token: this lock has no mark, and higher marks were pruned. Acquire it again. If etcd was restored from a snapshot, restore it with --bump-revision, or stop every holder and run `leasefence advance`')
    END
    FROM leasefence_marks WHERE name = '';
END;

-- Deletes the marks up to a token whose names start with a prefix. The highest becomes the floor.
CREATE VIEW IF NOT EXISTS leasefence_prune AS SELECT NULL AS prefix, NULL AS token WHERE 0;
CREATE TRIGGER IF NOT EXISTS leasefence_prune_insert INSTEAD OF INSERT ON leasefence_prune
BEGIN
    SELECT RAISE(ABORT, 'leasefence: prune needs a prefix and a token')
    WHERE NEW.prefix IS NULL OR NEW.token IS NULL;

    INSERT INTO leasefence_marks SELECT '', 1
    WHERE NOT EXISTS (SELECT 1 FROM leasefence_marks WHERE name = '');

    UPDATE leasefence_marks SET token = max(token, (
        SELECT coalesce(max(token), 1) FROM leasefence_marks
        WHERE name >= CAST(NEW.prefix AS TEXT) AND instr(name, CAST(NEW.prefix AS TEXT)) = 1
            AND typeof(token) = 'integer' AND token <= CAST(NEW.token AS INTEGER)))
    WHERE name = '';

    DELETE FROM leasefence_marks
    WHERE name >= CAST(NEW.prefix AS TEXT) AND instr(name, CAST(NEW.prefix AS TEXT)) = 1
        AND name <> '' AND typeof(token) = 'integer' AND token BETWEEN 1 AND CAST(NEW.token AS INTEGER);
END;

-- A protected table inserts its lock's name here before each change, and is refused. A connection
-- with a current hold has a TEMP trigger that skips the insert. So the table stays empty, and no
-- commit or crash leaves a permission behind for another connection.
CREATE TABLE IF NOT EXISTS leasefence_gate (name TEXT);
CREATE TRIGGER IF NOT EXISTS leasefence_gate_refuse AFTER INSERT ON leasefence_gate
BEGIN
    SELECT RAISE(ABORT, 'leasefence: no current hold: the table is protected, and this connection has not claimed its lock, or the claim was lost. Run the output of `leasefence schema sqlite --hold` on it, then read again');
END;

RELEASE leasefence_install;
