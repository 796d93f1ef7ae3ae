-- Warms a backend up. It uses the functions and operators that the capture's queries do, on a table that every
-- database has, and finds no row.
SELECT cmin, num_nulls(oid), pg_column_size(amname) <= 1, currtid2(amname, ctid),
  '=' || left(encode(sha256(textsend(amname)), 'hex'), octet_length(amname::text)),
  pg_xact_status((age(xmin)::int8 - xmin::text::int8)::bit(32)::int4::text::xid8)
FROM pg_am WHERE ctid = ANY (ARRAY(SELECT unnest('{}'::tid[]) EXCEPT SELECT '(0,0)'))
