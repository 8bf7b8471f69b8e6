-- The leasefence guard for SQLite. Stored form 1. Safe to install twice.
--
--   Claim and fence:  INSERT INTO leasefence_fence VALUES (name, token);
--   Read a mark:      SELECT token FROM leasefence_marks WHERE name = ...;
--   Forget a mark:    DELETE FROM leasefence_marks WHERE name = ...;
--
-- A new holder commits that INSERT by itself, then opens each transaction with it. A refusal rolls
-- the transaction back, so later statements would commit one by one: stop at the first error
-- (sqlite3 -bail), or repeat the fence in TEMP triggers as the manual shows.

BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS leasefence_version (version INTEGER NOT NULL);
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
            RAISE(ROLLBACK, 'leasefence: stale token: this lock has a higher mark in leasefence_marks. Another holder has taken over, or etcd was restored from a snapshot: then restore it with --bump-revision, or stop every holder and reset the mark by deleting its row')
    END
    FROM leasefence_marks WHERE name = CAST(NEW.name AS TEXT);

    UPDATE leasefence_marks SET token = CAST(NEW.token AS INTEGER)
    WHERE name = CAST(NEW.name AS TEXT) AND token < CAST(NEW.token AS INTEGER);

    INSERT INTO leasefence_marks (name, token)
    SELECT CAST(NEW.name AS TEXT), CAST(NEW.token AS INTEGER)
    WHERE NOT EXISTS (SELECT 1 FROM leasefence_marks WHERE name = CAST(NEW.name AS TEXT));
END;

COMMIT;
