-- Whether a trigger could act outside the database, where no rollback reaches. Its use of dblink leaves nothing in
-- pg_depend, so it is enough that the extension is there.
SELECT EXISTS (SELECT FROM pg_extension WHERE extname IN ('dblink', 'http'))
  OR EXISTS (SELECT FROM pg_language l WHERE lanispl AND NOT lanpltrusted
    AND (SELECT true FROM pg_proc WHERE prolang = l.oid AND prorettype = 'trigger'::regtype LIMIT 1))
