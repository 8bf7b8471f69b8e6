CREATE TEMP TABLE IF NOT EXISTS leasefence_hold (name TEXT PRIMARY KEY ON CONFLICT REPLACE, token);

-- To record a hold is to claim it.
CREATE TEMP TRIGGER IF NOT EXISTS leasefence_hold_claim AFTER INSERT ON leasefence_hold
BEGIN
    INSERT INTO leasefence_fence VALUES (NEW.name, NEW.token);
END;

-- Refuses before the stored trigger does, whose rollback would remove the caller's savepoints.
CREATE TEMP TRIGGER IF NOT EXISTS leasefence_hold_fence INSTEAD OF INSERT ON main.leasefence_fence
BEGIN
    SELECT RAISE(ABORT, 'leasefence: stale token: another holder has taken over, or etcd was restored without --bump-revision')
    FROM (SELECT token FROM main.leasefence_marks WHERE name IN (CAST(NEW.name AS TEXT), '')
        ORDER BY name DESC LIMIT 1) -- the mark, or else the floor
    WHERE typeof(token) = 'integer' AND CAST(NEW.token AS INTEGER) BETWEEN 1 AND token - 1;
END;

-- Lets a change of a protected table pass while the token equals the mark.
CREATE TEMP TRIGGER IF NOT EXISTS leasefence_hold_gate BEFORE INSERT ON main.leasefence_gate
BEGIN
    SELECT CASE
        WHEN mark.token = CAST(hold.token AS INTEGER) THEN RAISE(IGNORE)
        WHEN mark.token > CAST(hold.token AS INTEGER) AND typeof(mark.token) = 'integer' THEN
            RAISE(ABORT, 'leasefence: stale token: another holder has taken over, or etcd was restored without --bump-revision')
    END
    FROM temp.leasefence_hold AS hold, main.leasefence_marks AS mark
    WHERE hold.name IN (NEW.name, CAST(NEW.name AS BLOB)) AND mark.name = NEW.name;
END;
