-- ---- Protected tables ----
--
-- A procedure cannot create a trigger, so `leasefence schema mysql --protect` prints those.

-- What the triggers call. It passes if this connection has passed the lock's fence and no claim has
-- revoked its badge since. Changing the badge makes the next claim wait for this transaction.
CREATE PROCEDURE IF NOT EXISTS leasefence._require_fence(lock_name LONGBLOB)
BEGIN
    DECLARE place INT DEFAULT
        LOCATE(CONCAT(':', LEFT(SHA2(lock_name, 256), 16)), CAST(@leasefence_fences AS BINARY));
    -- Not a part of the UPDATE, for which MariaDB would quote the whole list.
    DECLARE hold_token BIGINT DEFAULT
        IF(place > 0, SUBSTR(CAST(@leasefence_fences AS BINARY), place + 17, 19), NULL);
    IF place > 0 THEN
        UPDATE leasefence.badges SET connection_id = CONNECTION_ID(), uses = uses + 1
        WHERE name = lock_name AND slot = @leasefence_slot AND token = hold_token;
        IF ROW_COUNT() < 1 THEN
            CALL leasefence._refuse('LF005', lock_name,
                'the fence of lock "%" that this connection passed is stale, or was rolled back');
        END IF;
    ELSEIF lock_name IS NULL THEN
        CALL leasefence._refuse('LF005', '', 'a row whose key is NULL has no lock');
    ELSE
        CALL leasefence._refuse('LF005', lock_name,
            'protected by lock "%": call leasefence.fence first (the last 1000 fences count)');
    END IF;
END//

-- For an update, which may change the row's key.
CREATE PROCEDURE IF NOT EXISTS leasefence._require_fences(old_name LONGBLOB, new_name LONGBLOB)
BEGIN
    CALL leasefence._require_fence(old_name);
    IF NOT new_name <=> old_name THEN
        CALL leasefence._require_fence(new_name);
    END IF;
END//

CREATE PROCEDURE IF NOT EXISTS leasefence._execute(statement TEXT) SQL SECURITY INVOKER
BEGIN
    SET @leasefence_statement = statement;
    PREPARE leasefence_statement FROM @leasefence_statement;
    EXECUTE leasefence_statement;
    DEALLOCATE PREPARE leasefence_statement;
END//

-- Refuses a table whose rows can change without a trigger. `key_column` may be NULL.
CREATE PROCEDURE IF NOT EXISTS leasefence._check_table(db VARCHAR(64), tab VARCHAR(64),
    key_column VARCHAR(64)) SQL SECURITY INVOKER
BEGIN
    DECLARE problem TEXT DEFAULT CASE
        WHEN db IS NULL THEN 'no database is selected'
        WHEN NOT EXISTS (SELECT 1 FROM information_schema.tables
            WHERE table_schema = db AND table_name = tab)
        THEN 'it is not in the selected database'
        WHEN NOT EXISTS (SELECT 1 FROM information_schema.tables
            WHERE table_schema = db AND table_name = tab
                AND table_type = 'BASE TABLE' AND engine = 'InnoDB')
        THEN 'it is not a plain InnoDB table'
        WHEN EXISTS (SELECT 1 FROM information_schema.partitions
            WHERE table_schema = db AND table_name = tab AND partition_name IS NOT NULL)
        THEN 'it has partitions, which can be truncated without a trigger'
        WHEN EXISTS (SELECT 1 FROM information_schema.referential_constraints
            WHERE constraint_schema = db AND table_name = tab
                AND (update_rule NOT IN ('RESTRICT', 'NO ACTION')
                    OR delete_rule NOT IN ('RESTRICT', 'NO ACTION')))
        THEN 'its foreign key with CASCADE or SET NULL would change rows without a trigger'
        WHEN key_column IS NOT NULL AND NOT EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = db AND table_name = tab AND column_name = key_column)
        THEN 'its key column does not exist'
        WHEN key_column IS NOT NULL AND NOT EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = db AND table_name = tab AND column_name = key_column
                AND column_type NOT LIKE '%zerofill%' AND data_type IN
                ('tinyint', 'smallint', 'mediumint', 'int', 'bigint', 'char', 'varchar', 'uuid'))
        THEN 'its key must be an integer without ZEROFILL, CHAR, VARCHAR or UUID'
    END;
    IF problem IS NOT NULL THEN
        SET problem = CONCAT('leasefence: cannot protect the table: ', problem);
        SIGNAL SQLSTATE '0A000' SET MESSAGE_TEXT = problem;
    END IF;
END//

-- TRUNCATE runs no trigger, but it refuses a table that a foreign key refers to. So this creates
-- `anchor`, an empty table with such a key. A table without a primary key gets a column for it.
CREATE PROCEDURE IF NOT EXISTS leasefence._anchor(db VARCHAR(64), tab VARCHAR(64), anchor TEXT)
SQL SECURITY INVOKER
BEGIN
    DECLARE in_db TEXT DEFAULT CONCAT('`', REPLACE(db, '`', '``'), '`.`');
    DECLARE target TEXT DEFAULT CONCAT(in_db, REPLACE(tab, '`', '``'), '`');
    DECLARE child TEXT DEFAULT CONCAT(in_db, REPLACE(anchor, '`', '``'), '`');
    DECLARE key_columns TEXT;
    IF EXISTS (SELECT 1 FROM information_schema.referential_constraints
        WHERE constraint_schema = db AND table_name = anchor AND referenced_table_name <> tab)
    THEN
        SIGNAL SQLSTATE '0A000' SET MESSAGE_TEXT =
            'leasefence: a renamed table is still protected under this name; --unprotect this name first';
    END IF;
    SELECT GROUP_CONCAT('`', REPLACE(column_name, '`', '``'), '`' ORDER BY seq_in_index)
    INTO key_columns FROM information_schema.statistics
    WHERE table_schema = db AND table_name = tab AND index_name = 'PRIMARY'
    HAVING COUNT(sub_part) = 0; -- a foreign key cannot refer to the start of a column
    IF key_columns IS NULL THEN
        SET key_columns = 'leasefence_anchor';
        BEGIN
            DECLARE CONTINUE HANDLER FOR 1060 BEGIN END; -- it is there already
            CALL leasefence._execute(CONCAT('ALTER TABLE ', target,
                ' ADD leasefence_anchor TINYINT INVISIBLE UNIQUE'));
        END;
    END IF;
    CALL leasefence._execute(CONCAT('CREATE TABLE IF NOT EXISTS ', child, ' (PRIMARY KEY (',
        key_columns, ')) ENGINE = InnoDB SELECT ', key_columns, ' FROM ', target, ' LIMIT 0'));
    IF NOT EXISTS (SELECT 1 FROM information_schema.referential_constraints
        WHERE constraint_schema = db AND table_name = anchor)
    THEN
        CALL leasefence._execute(CONCAT('ALTER TABLE ', child, ' ADD FOREIGN KEY (', key_columns,
            ') REFERENCES ', target, ' (', key_columns, ')'));
    END IF;
END//

CREATE PROCEDURE IF NOT EXISTS leasefence._drop_anchor(db VARCHAR(64), tab VARCHAR(64), anchor TEXT)
SQL SECURITY INVOKER
BEGIN
    DECLARE in_db TEXT DEFAULT CONCAT('`', REPLACE(db, '`', '``'), '`.`');
    DECLARE CONTINUE HANDLER FOR 1091, 1146 BEGIN END; -- no such column, or table
    CALL leasefence._execute(CONCAT('DROP TABLE IF EXISTS ', in_db, REPLACE(anchor, '`', '``'), '`'));
    IF EXISTS (SELECT 1 FROM information_schema.triggers
        WHERE trigger_schema = db AND event_object_table = tab AND LEFT(trigger_name, 11) = 'leasefence_')
    THEN
        SIGNAL SQLSTATE '0A000' SET MESSAGE_TEXT =
            'leasefence: the table was renamed, and is still protected; --unprotect its old name';
    END IF;
    CALL leasefence._execute(
        CONCAT('ALTER TABLE ', in_db, REPLACE(tab, '`', '``'), '` DROP leasefence_anchor'));
END//

DELIMITER ;

SET sql_mode = @leasefence_callers_mode, lock_wait_timeout = @leasefence_callers_timeout,
    character_set_client = @leasefence_callers_charset,
    collation_connection = @leasefence_callers_collation;
