-- ---- Looking after the marks ----

CREATE PROCEDURE IF NOT EXISTS leasefence.mark(lock_name LONGBLOB)
SELECT MAX(token) AS mark FROM leasefence.marks WHERE name = lock_name//

-- The floor is among them.
CREATE PROCEDURE IF NOT EXISTS leasefence.highest_mark()
SELECT MAX(token) AS highest_mark FROM leasefence.marks//

-- Forgets a mark. Like prune, it has its caller's rights, so that a writer cannot use it.
CREATE PROCEDURE IF NOT EXISTS leasefence.reset(lock_name LONGBLOB) SQL SECURITY INVOKER
BEGIN
    CALL leasefence._begin();
    BEGIN
        DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
            ROLLBACK;
            RESIGNAL;
        END;
        DELETE FROM leasefence.marks WHERE name = lock_name;
        DELETE FROM leasefence.badges WHERE name = lock_name;
        COMMIT;
    END;
END//

-- Prunes up to 1,000 marks from the name `next_name` on, and raises the floor in the same
-- transaction. It moves `next_name` on, to NULL at the end. A mark that is in use stays.
CREATE PROCEDURE IF NOT EXISTS leasefence._prune_batch(prefix LONGBLOB, through BIGINT,
    INOUT next_name LONGBLOB, INOUT pruned BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE first_name LONGBLOB DEFAULT next_name;
    DECLARE last_name LONGBLOB DEFAULT CONCAT(prefix, REPEAT(X'FF', 1024));
    DECLARE lock_name VARBINARY(1024);
    DECLARE mark, all_badges, idle_badges, new_floor BIGINT DEFAULT 0;
    DECLARE old_marks CURSOR FOR
        SELECT name, token FROM leasefence.marks
        WHERE name BETWEEN first_name AND last_name AND name <> '' AND token BETWEEN 1 AND through
        ORDER BY name LIMIT 1000 FOR UPDATE SKIP LOCKED;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        ROLLBACK;
        RESIGNAL;
    END;
    SET next_name = NULL;
    OPEN old_marks;
    BEGIN
        DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
        LOOP
            FETCH old_marks INTO lock_name, mark;
            SET next_name = CONCAT(lock_name, X'00');
            SELECT COUNT(*) INTO all_badges FROM leasefence.badges WHERE name = lock_name;
            SELECT COUNT(*) INTO idle_badges FROM leasefence.badges WHERE name = lock_name
            FOR UPDATE SKIP LOCKED;
            IF idle_badges = all_badges THEN
                DELETE FROM leasefence.badges WHERE name = lock_name;
                DELETE FROM leasefence.marks WHERE name = lock_name;
                SET new_floor = GREATEST(new_floor, mark), pruned = pruned + 1;
            END IF;
        END LOOP;
    END;
    IF new_floor > 0 THEN
        INSERT INTO leasefence.marks VALUES ('', new_floor, UTC_TIMESTAMP())
        ON DUPLICATE KEY UPDATE token = GREATEST(token, new_floor);
    END IF;
    COMMIT;
END//

-- Deletes the marks up to a token whose names start with the prefix, and counts them.
CREATE PROCEDURE IF NOT EXISTS leasefence.prune(prefix LONGBLOB, through BIGINT) SQL SECURITY INVOKER
BEGIN
    DECLARE next_name LONGBLOB DEFAULT prefix;
    DECLARE pruned BIGINT DEFAULT 0;
    IF prefix IS NULL OR through IS NULL THEN
        SIGNAL SQLSTATE '22004' SET MESSAGE_TEXT = 'leasefence: prune needs a prefix and a token';
    END IF;
    WHILE next_name IS NOT NULL DO
        CALL leasefence._begin();
        CALL leasefence._prune_batch(prefix, through, next_name, pruned);
    END WHILE;
    SELECT pruned;
END//

