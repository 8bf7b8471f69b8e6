-- The leasefence guard for MySQL and MariaDB. Stored form 1. Safe to install twice.
--
--   A new holder, outside a transaction:  CALL leasefence.claim(name, token);
--   Each of its transactions opens:       CALL leasefence.fence(name, token);
--   A table that insists on the fence:    leasefence schema mysql --protect TABLE --lock NAME
--   Read a mark, or the highest:          CALL leasefence.mark(name); CALL leasefence.highest_mark();
--   Prune old marks (installer only):     CALL leasefence.prune('order/', token);
--   Forget a mark (installer only):       CALL leasefence.reset(name);
--   The wait for a frozen holder:         UPDATE leasefence.settings SET bound_seconds = 2;
--
-- A writer needs:                         GRANT EXECUTE ON leasefence.* TO writer;
--
-- SQLSTATEs: LF001 stale, LF002 unclaimed, LF003 no valid token, LF004 damaged mark or newer form,
-- LF005 a write to a protected table without its fence, LF007 a claim that stayed blocked.
--
-- Nothing that exists is replaced, so no procedure is missing while this runs again.
-- Procedures whose names start with "_" may change in any release.

-- A procedure keeps the mode in which it was created.
SET @leasefence_callers_mode = @@sql_mode, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';
-- It keeps the character set too, which in a client without a locale is latin1.
SET @leasefence_callers_charset = @@character_set_client, character_set_client = utf8mb4,
    @leasefence_callers_collation = @@collation_connection, character_set_connection = utf8mb4;
-- Holders queue behind an installer that waits for a procedure in use, so limit that wait.
SET @leasefence_callers_timeout = @@lock_wait_timeout, lock_wait_timeout = 5;

CREATE DATABASE IF NOT EXISTS leasefence CHARACTER SET utf8mb4;

CREATE TABLE IF NOT EXISTS leasefence.settings (
    only_row BOOLEAN NOT NULL DEFAULT TRUE PRIMARY KEY CHECK (only_row = TRUE),
    version INT NOT NULL,
    bound_seconds INT NOT NULL CHECK (bound_seconds BETWEEN 1 AND 86400)
) ENGINE = InnoDB;
INSERT IGNORE INTO leasefence.settings (version, bound_seconds) VALUES (1, 2);
COMMIT;

-- The row with the empty name is the floor, which stands in for every mark that is missing.
CREATE TABLE IF NOT EXISTS leasefence.marks (
    name VARBINARY(1024) NOT NULL PRIMARY KEY,
    token BIGINT NOT NULL,
    claimed_at DATETIME NOT NULL COMMENT 'UTC'
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A badge says that a connection has passed a lock's fence with a token. Each transaction under
-- that token changes it, and a claim revokes it (token 0), so the claim waits for them and can tell
-- whose they are. A slot is a small number that one connection has at a time. Unlike connection
-- ids, slots are used again, so the table does not grow with each new connection.
CREATE TABLE IF NOT EXISTS leasefence.badges (
    name VARBINARY(1024) NOT NULL,
    slot INT NOT NULL,
    connection_id BIGINT UNSIGNED NOT NULL,
    token BIGINT NOT NULL,
    uses BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (name, slot)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

DELIMITER //

