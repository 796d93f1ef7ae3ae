-- Whether this transaction wrote the row, which has to be a recent one. A subtransaction has an id of its own, so
-- comparing ids is not enough. But of all the rows that we can see, only ours belong to a transaction that is still
-- in progress. pg_xact_status takes a 64-bit id and xmin has 32 bits, so the distance between xmin and our id is
-- added to our id.
(SELECT pg_xact_status((ours + (xmin::text::int8 - ours)::bit(32)::int4)::text::xid8)
  FROM CAST(pg_current_xact_id()::text AS int8) AS ours) = 'in progress'
