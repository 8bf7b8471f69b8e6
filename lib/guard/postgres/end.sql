
-- ---- Last steps ----

IF to_regproc('leasefence._family') IS NOT NULL THEN
    DROP FUNCTION leasefence._family;
END IF;

-- USAGE on the schema is the one grant that a writer needs, whatever the default privileges are.
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA leasefence TO PUBLIC;

-- This runs as the owner on purpose. Whoever can replace the function has a say in every role's
-- DDL, so a superuser must not create the trigger for an owner who could not.
BEGIN
    CREATE EVENT TRIGGER leasefence_cover_new_children ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE FOREIGN TABLE', 'ALTER FOREIGN TABLE',
        'CREATE SCHEMA')
    EXECUTE FUNCTION leasefence._cover_new_children();
    ALTER EVENT TRIGGER leasefence_cover_new_children ENABLE ALWAYS;
EXCEPTION WHEN duplicate_object OR insufficient_privilege THEN
    NULL;
END;

IF current_setting('role') <> callers_role THEN
    PERFORM set_config('role', callers_role, true);
END IF;

FOR root IN
    SELECT *, NULL AS key FROM leasefence._roots() UNION ALL SELECT * FROM leasefence._row_tables()
LOOP
    BEGIN
        IF root.key IS NULL THEN
            PERFORM leasefence._cover(root.member, root.lock);
        ELSE
            PERFORM leasefence._cover_rows(root.member, root.lock, root.key);
        END IF;
    EXCEPTION WHEN insufficient_privilege OR lock_not_available OR wrong_object_type THEN
        RAISE WARNING 'leasefence: the protection of table % needs mending: %', root.member, SQLERRM
            USING HINT = 'As its owner: SELECT * FROM leasefence.mend()';
    END;
END LOOP;

PERFORM set_config('lock_timeout', callers_lock_timeout, true);
PERFORM set_config('search_path', callers_path, true);

END
$install$;
