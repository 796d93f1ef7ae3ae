-- The objects that the guard cases act on. Running this again restores them.

SET client_min_messages = error;
DROP OWNED BY :write;
GRANT USAGE, CREATE ON SCHEMA public TO :write;
CREATE SCHEMA shadow AUTHORIZATION :write;
SET ROLE :write;

CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL DEFAULT 0);
INSERT INTO items SELECT generate_series(1, 2000);
CREATE TABLE log (id int);
CREATE TABLE docs (id int, body text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs VALUES (1, repeat('x', 900000));
CREATE SEQUENCE seq;
CREATE VIEW item_view AS TABLE items;
CREATE MATERIALIZED VIEW all_ids AS SELECT id FROM items;

-- Deleting parent 1 changes 100 rows, and deleting parent 2 or 3 changes 101.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE note (parent int REFERENCES parent ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED);
INSERT INTO parent VALUES (1), (2), (3);
INSERT INTO child SELECT 1 + i / 100 FROM generate_series(1, 199) i;
INSERT INTO note SELECT 3 FROM generate_series(1, 100);

-- Odd ids are in part_a, even ones in part_b.
CREATE TABLE part (id int, side text, n int DEFAULT 0) PARTITION BY LIST (side);
CREATE TABLE part_a PARTITION OF part FOR VALUES IN ('a');
CREATE TABLE part_b PARTITION OF part FOR VALUES IN ('b');
INSERT INTO part SELECT i, CASE i % 2 WHEN 1 THEN 'a' ELSE 'b' END FROM generate_series(1, 400) i;

-- fill(k) writes k rows to log.
CREATE FUNCTION fill(k int) RETURNS int LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO public.log SELECT generate_series(1, k); RETURN k; END $$;
CREATE PROCEDURE fill_proc(k int) LANGUAGE plpgsql AS $$ BEGIN PERFORM fill(k); END $$;
CREATE PROCEDURE fill_commit(k int) LANGUAGE plpgsql AS $$ BEGIN PERFORM fill(k); COMMIT; END $$;
CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE statement; RETURN 1; END $$;

-- A row (k, nap) sleeps, then writes k rows to log: at once in fan, at commit in late.
CREATE FUNCTION fan_out() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_sleep(NEW.nap); PERFORM fill(NEW.k); RETURN NULL; END $$;
CREATE TABLE fan (k int, nap int DEFAULT 0);
CREATE TRIGGER t AFTER INSERT ON fan FOR EACH ROW EXECUTE FUNCTION fan_out();
CREATE TABLE late (LIKE fan INCLUDING DEFAULTS);
CREATE CONSTRAINT TRIGGER t AFTER INSERT ON late INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION fan_out();

-- A row (k) is not stored, but writes k rows to log through a rule.
CREATE TABLE ruled (k int);
CREATE RULE r AS ON INSERT TO ruled DO INSTEAD INSERT INTO log SELECT generate_series(1, NEW.k);

-- A row (hops, statement) defers itself again hops times, tries to lift READ ONLY, and runs the
-- statement.
CREATE TABLE relay (hops int, statement text);
CREATE FUNCTION relay_on() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('transaction_read_only')::bool THEN RESET transaction_read_only; END IF;
    IF NEW.hops = 0 THEN EXECUTE NEW.statement; RETURN NULL; END IF;
    SET CONSTRAINTS ALL DEFERRED;
    INSERT INTO relay VALUES (NEW.hops - 1, NEW.statement);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER t AFTER INSERT ON relay INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION relay_on();

-- Like a row of relay, but between two new tables, each emptied in turn so that their counts stay.
CREATE FUNCTION bounce_on() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('transaction_read_only')::bool THEN RESET transaction_read_only; END IF;
    IF NEW.hops = 0 THEN EXECUTE NEW.statement; RETURN NULL; END IF;
    SET CONSTRAINTS ALL DEFERRED;
    EXECUTE format('TRUNCATE %1$I; INSERT INTO %1$I VALUES (%2$s, %3$L)', TG_ARGV[0], NEW.hops - 1, NEW.statement);
    RETURN NULL;
END $$;
CREATE PROCEDURE bounce(hops int, statement text) LANGUAGE plpgsql AS $$ BEGIN
    CREATE TABLE ping (LIKE relay);
    CREATE TABLE pong (LIKE relay);
    CREATE CONSTRAINT TRIGGER t AFTER INSERT ON ping INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION bounce_on('pong');
    CREATE CONSTRAINT TRIGGER t AFTER INSERT ON pong INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION bounce_on('ping');
    INSERT INTO ping VALUES (hops, statement);
END $$;

-- Runs a statement in a cursor that fails afterwards, which releases the statement's locks.
CREATE PROCEDURE unlocked(statement text) LANGUAGE plpgsql AS $$
DECLARE c refcursor; n int;
BEGIN
    OPEN c FOR SELECT CASE i WHEN 1 THEN run(statement) ELSE 1 / (i - 2) END FROM generate_series(1, 2) i;
    FETCH c INTO n;
    BEGIN FETCH c INTO n; EXCEPTION WHEN division_by_zero THEN NULL; END;
END $$;

-- Names that hide the system's own when shadow comes first in search_path.
CREATE VIEW shadow.pg_class AS
    SELECT oid, relname, relnamespace, relkind FROM pg_catalog.pg_class WHERE false;
CREATE FUNCTION shadow.never(bigint, int) RETURNS bool LANGUAGE sql AS 'SELECT false';
CREATE OPERATOR shadow.> (LEFTARG = bigint, RIGHTARG = int, FUNCTION = shadow.never);
CREATE FUNCTION shadow.pg_stat_get_xact_tuples_inserted(oid) RETURNS bigint LANGUAGE sql AS
    'SELECT 0::bigint';

RESET ROLE;

-- Differs after any commit that changed a row, the structure, the sequence or the login.
CREATE OR REPLACE FUNCTION fingerprint(login regrole) RETURNS text LANGUAGE plpgsql AS $$
DECLARE source text; part text; whole text := (SELECT (last_value, is_called)::text FROM seq);
BEGIN
    FOR source IN
        SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'm')
        UNION SELECT unnest(ARRAY[
            'pg_class', 'pg_proc', 'pg_type', 'pg_namespace', 'pg_description', 'pg_default_acl',
            'pg_largeobject_metadata',
            format('pg_authid WHERE oid = %s', login::oid),
            format('pg_db_role_setting WHERE setrole = %s', login::oid)])
        ORDER BY 1
    LOOP
        EXECUTE 'SELECT (count(*), sum(xmin::text::bigint))::text FROM ' || source INTO part;
        whole := whole || part;
    END LOOP;
    RETURN whole || (SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database());
END $$;
