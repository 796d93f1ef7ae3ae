-- What the role $1 may do with this database, and whether we may let it connect and make schemas.
SELECT quote_ident(datname), datdba::regrole::text, has_database_privilege($1::name, oid, 'CONNECT'),
  has_database_privilege(oid, 'CONNECT WITH GRANT OPTION'),
  has_database_privilege($1::name, oid, 'CREATE'), has_database_privilege($1::name, oid, 'TEMPORARY'),
  has_database_privilege(oid, 'CREATE WITH GRANT OPTION')
FROM pg_database WHERE datname = current_database()
