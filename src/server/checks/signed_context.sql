-- What `agent.context` makes of a signed context, and whether the login could get at the key or the function.
SELECT agent.context('apm.check'), EXISTS (
SELECT FROM pg_roles r, pg_class k, pg_proc f, pg_namespace n
WHERE pg_has_role(session_user, r.oid, 'MEMBER') AND k.oid = 'agent.context_key'::regclass
  AND f.oid = 'agent.context(text)'::regprocedure AND n.oid = relnamespace
  AND (r.oid IN (relowner, proowner, nspowner) OR has_table_privilege(r.oid, k.oid, 'TRIGGER')
    OR has_any_column_privilege(r.oid, k.oid, 'SELECT, INSERT, UPDATE') AND (rolbypassrls OR NOT relrowsecurity)))
