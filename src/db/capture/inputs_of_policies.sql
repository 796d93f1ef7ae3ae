-- For each of the tables $1: the tables that the current role's policies on it read.
--
-- In psql, first \set each of these to the text of the .sql file of that name in catalog/: policy_inputs, policies.
SELECT t::int8, to_json(ARRAY(:policy_inputs)) FROM unnest($1::oid[]) t
