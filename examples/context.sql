-- Signed context: lets row security trust a call's tenant, even where the caller has free SQL.
--
-- Run this once in each database, as a role that the server does not log in as. It needs no extension,
-- and running it again changes nothing. Then give it the key that context_key_env names:
--
--   SELECT agent.add_key('…');
--
-- A policy calls the function in a subquery, so that it runs once for each statement:
--
--   CREATE POLICY own ON tickets USING (tenant = (SELECT agent.context('app.tenant'))::int);

CREATE SCHEMA IF NOT EXISTS agent;
GRANT USAGE ON SCHEMA agent TO PUBLIC;

-- Each key is stored as the two pads of HMAC-SHA-256. Any of them is accepted, so a key can be replaced
-- without a pause: add the new one, restart the servers, and delete the old row.
CREATE TABLE IF NOT EXISTS agent.context_key (
    inner_pad bytea PRIMARY KEY,
    outer_pad bytea NOT NULL,
    added timestamptz NOT NULL DEFAULT now()
);

-- With no policy, this hides the rows even from pg_read_all_data.
ALTER TABLE agent.context_key ENABLE ROW LEVEL SECURITY;

-- Default privileges may have granted the table to others.
DO $$
DECLARE
    holder text;
BEGIN
    FOR holder IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'agent.context_key'::regclass AND grantee <> relowner
    LOOP
        EXECUTE 'REVOKE ALL ON agent.context_key FROM ' || holder;
    END LOOP;
END $$;

-- It runs with its caller's rights, so only the owner of the table can use it.
CREATE OR REPLACE FUNCTION agent.add_key(key text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO agent.context_key
    SELECT string_agg(set_byte('\x00', 0, byte # 54), '' ORDER BY place),
           string_agg(set_byte('\x00', 0, byte # 92), '' ORDER BY place)
    FROM convert_to(btrim(key, E' \t\r\n'), 'UTF8') whole,
         LATERAL (SELECT CASE WHEN length(whole) > 64 THEN sha256(whole) ELSE whole END) short (bytes),
         generate_series(0, 63) place,
         LATERAL (SELECT CASE WHEN place < length(bytes) THEN get_byte(bytes, place) ELSE 0 END) padded (byte)
    ON CONFLICT DO NOTHING
$$;

-- One value of the call's context. It is null without a context, so a policy then lets no row through.
CREATE OR REPLACE FUNCTION agent.context(name text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signed text := nullif(current_setting('apm.context', true), '');
    -- Digests are compared, so that the time taken shows nothing of the right signature.
    shown bytea := sha256(convert_to(current_setting('apm.signature', true), 'UTF8'));
BEGIN
    IF signed IS NULL THEN
        RETURN NULL;
    ELSIF NOT EXISTS (
        SELECT FROM agent.context_key
        WHERE shown = sha256(encode(sha256(outer_pad || sha256(inner_pad || convert_to(signed, 'UTF8'))), 'hex')::bytea)
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'the context is not signed with a key of this database';
    ELSIF to_timestamp((signed::json ->> 'expires')::int8) < now() THEN
        RAISE insufficient_privilege USING MESSAGE = 'the context has expired, or the clocks of server and database differ';
    END IF;
    RETURN signed::json -> 'context' ->> lower(name);
END $$;

GRANT EXECUTE ON FUNCTION agent.context(text) TO PUBLIC;
