-- ---- Claims and fences ----

-- A name is a BLOB, which no mode cuts short. A message has at most 128 characters in MySQL.
CREATE PROCEDURE IF NOT EXISTS leasefence._refuse(state CHAR(5), lock_name LONGBLOB, reason TEXT)
BEGIN
    DECLARE message TEXT DEFAULT CONCAT('leasefence: ', reason);
    DECLARE shown TEXT DEFAULT '';
    DECLARE code INT;
    DECLARE room INT DEFAULT LEAST(LENGTH(lock_name), 128 - CHAR_LENGTH(message));
    -- The message may reach a terminal, and the name need not be text.
    WHILE room > 0 DO
        SET code = ASCII(SUBSTR(lock_name, room, 1)), room = room - 1;
        SET shown = CONCAT(CHAR(IF(code BETWEEN 32 AND 126, code, ASCII('?')) USING utf8mb4), shown);
    END WHILE;
    SET message = LEFT(REPLACE(message, '%', shown), 128);
    CASE state
    WHEN 'LF001' THEN SIGNAL SQLSTATE 'LF001' SET MESSAGE_TEXT = message;
    WHEN 'LF002' THEN SIGNAL SQLSTATE 'LF002' SET MESSAGE_TEXT = message;
    WHEN 'LF003' THEN SIGNAL SQLSTATE 'LF003' SET MESSAGE_TEXT = message;
    WHEN 'LF004' THEN SIGNAL SQLSTATE 'LF004' SET MESSAGE_TEXT = message;
    WHEN 'LF005' THEN SIGNAL SQLSTATE 'LF005' SET MESSAGE_TEXT = message;
    WHEN 'LF007' THEN SIGNAL SQLSTATE 'LF007' SET MESSAGE_TEXT = message;
    END CASE;
END//

-- Refuses a bad name or token, a damaged mark, and a token below the mark. Without a mark, the
-- floor counts.
CREATE PROCEDURE IF NOT EXISTS leasefence._check(lock_name LONGBLOB, hold_token BIGINT, mark BIGINT)
BEGIN
    DECLARE kind TEXT DEFAULT 'mark';
    IF COALESCE(LENGTH(lock_name), 0) NOT BETWEEN 1 AND 1024 THEN
        SIGNAL SQLSTATE '22023' SET MESSAGE_TEXT = 'leasefence: a lock name has 1 to 1024 bytes';
    ELSEIF COALESCE(hold_token, 0) < 1 THEN
        CALL leasefence._refuse('LF003', lock_name,
            'the token for lock "%" is below 1 or missing; only an exclusive hold has a token');
    ELSEIF mark IS NULL THEN
        SELECT MAX(token), 'floor' INTO mark, kind FROM leasefence.marks WHERE name = '';
    END IF;
    IF mark < 1 THEN
        CALL leasefence._refuse('LF004', lock_name, CONCAT('the ', kind,
            ' of lock "%" is damaged; stop every holder, then CALL leasefence.reset'));
    ELSEIF mark > hold_token THEN
        CALL leasefence._refuse('LF001', lock_name, CONCAT('stale token ', hold_token, ' for "%": ',
            kind, ' ', mark, '. If etcd was restored, use --bump-revision'));
    END IF;
END//

-- Starts a transaction of the guard's own. At this level InnoDB locks no gaps between rows.
CREATE PROCEDURE IF NOT EXISTS leasefence._begin()
BEGIN
    -- START TRANSACTION would commit the caller's work.
    DECLARE EXIT HANDLER FOR SQLSTATE '25001' SIGNAL SQLSTATE '25001'
        SET MESSAGE_TEXT = 'leasefence: claim, prune and reset cannot run inside a transaction';
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
END//

-- Ends the connections that have an open transaction under a lower token of this lock.
CREATE PROCEDURE IF NOT EXISTS leasefence._evict(lock_name LONGBLOB, hold_token BIGINT)
BEGIN
    DECLARE badge_slot INT DEFAULT -1;
    DECLARE idle INT;
    DECLARE victim BIGINT UNSIGNED;
    -- It has just ended, or it is not ours to end.
    DECLARE CONTINUE HANDLER FOR 1094, 1095 BEGIN END;
    REPEAT
        -- A frozen transaction has not committed its badge.
        SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;
        START TRANSACTION;
        SELECT MIN(slot) INTO badge_slot FROM leasefence.badges
        WHERE name = lock_name AND slot > badge_slot;
        SELECT COUNT(*) INTO idle FROM leasefence.badges WHERE name = lock_name AND slot = badge_slot
        /*!80000 FOR SHARE */ /*M! LOCK IN SHARE MODE */ SKIP LOCKED;
        SELECT MAX(connection_id) INTO victim FROM leasefence.badges
        WHERE name = lock_name AND slot = badge_slot AND token < hold_token;
        COMMIT;
        -- A prepared XA transaction outlives its connection, whose id a restart gives to another.
        IF NOT idle AND victim = IS_USED_LOCK(CONCAT('leasefence.slot.', badge_slot)) THEN
            KILL CONNECTION victim;
        END IF;
    UNTIL badge_slot IS NULL END REPEAT;
END//

-- One attempt of a claim, inside its transaction.
CREATE PROCEDURE IF NOT EXISTS leasefence._raise_mark(lock_name LONGBLOB, hold_token BIGINT)
BEGIN
    DECLARE mark, locked BIGINT;
    -- Waiting in line for the mark keeps new fences out. The token 0 shows that the row is new.
    INSERT INTO leasefence.marks VALUES (lock_name, 0, UTC_TIMESTAMP())
    ON DUPLICATE KEY UPDATE token = token;
    SELECT NULLIF(token, 0) INTO mark FROM leasefence.marks WHERE name = lock_name;
    -- The floor is read after the insert, which has waited for any prune of this name.
    CALL leasefence._check(lock_name, hold_token, mark);
    IF NOT mark <=> hold_token THEN
        -- Wait with shared locks, because _evict takes a badge with an exclusive one for busy.
        SELECT COUNT(*) INTO locked FROM leasefence.badges WHERE name = lock_name LOCK IN SHARE MODE;
        UPDATE leasefence.badges SET token = 0 WHERE name = lock_name;
        UPDATE leasefence.marks SET token = hold_token, claimed_at = UTC_TIMESTAMP()
        WHERE name = lock_name;
    END IF;
END//

-- Raises the mark and commits, once every transaction under a lower token has ended. It waits for
-- them for the bound, then ends their connections. It tries for five more seconds.
CREATE PROCEDURE IF NOT EXISTS leasefence.claim(lock_name LONGBLOB, hold_token BIGINT)
BEGIN
    DECLARE callers_timeout BIGINT DEFAULT @@innodb_lock_wait_timeout;
    DECLARE tries_left INT DEFAULT 6;
    DECLARE mark, bound BIGINT;
    CALL leasefence._begin();
    BEGIN
        DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
            ROLLBACK;
            SET innodb_lock_wait_timeout = callers_timeout;
            RESIGNAL;
        END;
        SELECT MAX(bound_seconds), (SELECT token FROM leasefence.marks WHERE name = lock_name)
        INTO bound, mark FROM leasefence.settings WHERE version = 1;
        IF bound IS NULL THEN
            CALL leasefence._refuse('LF004', '', 'the guard is damaged, or newer than stored form 1');
        END IF;
        CALL leasefence._check(lock_name, hold_token, mark);
        SET innodb_lock_wait_timeout = bound;
        WHILE NOT mark <=> hold_token DO
            BEGIN
                DECLARE EXIT HANDLER FOR 1205 BEGIN -- the wait timed out
                    ROLLBACK;
                    SET tries_left = tries_left - 1, innodb_lock_wait_timeout = 1;
                    CALL leasefence._evict(lock_name, hold_token);
                    CALL leasefence._begin();
                END;
                DECLARE EXIT HANDLER FOR 1213 BEGIN -- a deadlock
                    ROLLBACK;
                    CALL leasefence._begin();
                END;
                CALL leasefence._raise_mark(lock_name, hold_token);
                SET mark = hold_token;
            END;
            IF tries_left = 0 THEN
                CALL leasefence._refuse('LF007', lock_name, 'lock "%" is blocked by a transaction '
                    'that cannot be ended; see XA RECOVER and INNODB_TRX');
            END IF;
        END WHILE;
        COMMIT;
        SET innodb_lock_wait_timeout = callers_timeout;
    END;
END//

-- Gives this connection the lowest free slot. The server frees it when the connection ends.
CREATE PROCEDURE IF NOT EXISTS leasefence._take_slot()
BEGIN
    SET @leasefence_slot = 0;
    WHILE NOT GET_LOCK(CONCAT('leasefence.slot.', @leasefence_slot), 0) DO
        SET @leasefence_slot = @leasefence_slot + 1;
    END WHILE;
END//

-- Fails unless the mark is this token, and keeps it so until the transaction ends. Any failure
-- rolls back, since an error by itself keeps the transaction and its locks.
--
-- @leasefence_fences lists the connection's last 1,000 fences for the triggers, newest first. Each
-- is ":", 16 digits of the name's SHA-256 and the token's 19. It must be ASCII, because MySQL takes
-- a variable for text if it was unset when a statement first ran.
CREATE PROCEDURE IF NOT EXISTS leasefence.fence(lock_name LONGBLOB, hold_token BIGINT)
BEGIN
    DECLARE mark, mark_in_snapshot BIGINT;
    DECLARE EXIT HANDLER FOR 1305 BEGIN -- no such savepoint
        SET @leasefence_fences = NULL;
        SIGNAL SQLSTATE '25000' SET MESSAGE_TEXT = 'leasefence: fence needs a transaction';
    END;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        SET @leasefence_fences = NULL;
        BEGIN
            DECLARE CONTINUE HANDLER FOR 1399 BEGIN END; -- only its caller can end an XA transaction
            ROLLBACK;
        END;
        RESIGNAL;
    END;
    IF @@autocommit /*M! AND NOT @@in_transaction */ THEN
        SAVEPOINT leasefence_fence;
        RELEASE SAVEPOINT leasefence_fence;
    END IF;

    SELECT (SELECT token FROM leasefence.marks WHERE name = lock_name LOCK IN SHARE MODE),
        (SELECT token FROM leasefence.marks WHERE name = lock_name)
    INTO mark, mark_in_snapshot;
    IF (mark = hold_token AND mark_in_snapshot = mark AND mark > 0 AND LENGTH(lock_name) > 0)
        IS NOT TRUE
    THEN
        CALL leasefence._check(lock_name, hold_token, mark);
        -- An older snapshot may miss the last holder's writes.
        CALL leasefence._refuse('LF002', lock_name, CONCAT('unclaimed token ', hold_token,
            ' for "%": CALL leasefence.claim before this transaction begins'));
    ELSEIF NOT IS_USED_LOCK(CONCAT('leasefence.slot.', COALESCE(@leasefence_slot, 'none')))
        <=> CONNECTION_ID()
    THEN
        CALL leasefence._take_slot();
    END IF;

    -- The row must change: MariaDB gives up other locks at XA PREPARE.
    INSERT INTO leasefence.badges VALUES (lock_name, @leasefence_slot, CONNECTION_ID(), hold_token, 0)
    ON DUPLICATE KEY UPDATE connection_id = CONNECTION_ID(), token = hold_token, uses = uses + 1;
    SET @leasefence_fences = LEFT(CAST(CONCAT(':', LEFT(SHA2(lock_name, 256), 16),
        LPAD(hold_token, 19, '0'), COALESCE(@leasefence_fences, '')) AS BINARY), 36 * 1000);
END//

