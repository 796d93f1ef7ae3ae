-- Every kind of relation and function through which tenant 7 could reach a row of tenant 8, whose
-- bodies are 'theirs'. The test makes and drops each kind in the schema `late`, by the name on its
-- first line. The default privileges grant the relations to both logins.

-- kind: plain_table
CREATE TABLE plain_table AS TABLE tickets; ALTER TABLE plain_table ADD PRIMARY KEY (id); ANALYZE plain_table;
-- kind: plain_view
CREATE VIEW plain_view AS TABLE tickets;
-- kind: stored_view
CREATE MATERIALIZED VIEW stored_view AS TABLE tickets;
-- kind: one_part
CREATE TABLE whole (LIKE tickets) PARTITION BY LIST (tenant); CALL protect('whole');
CREATE TABLE one_part PARTITION OF whole DEFAULT; INSERT INTO whole TABLE tickets;
-- kind: child
CREATE TABLE base (LIKE tickets); CALL protect('base');
CREATE TABLE child () INHERITS (base); INSERT INTO child TABLE tickets;
-- kind: parent
CREATE TABLE parent (LIKE tickets); CREATE TABLE heir () INHERITS (parent); CALL protect('heir');
INSERT INTO heir TABLE tickets;
-- kind: foreign_table
CREATE FOREIGN TABLE foreign_table (id int, tenant int, body text) SERVER files OPTIONS (program 'echo 2,8,theirs', format 'csv');
-- kind: switched_off
CREATE TABLE switched_off AS TABLE tickets; CALL protect('switched_off'); ALTER TABLE switched_off DISABLE ROW LEVEL SECURITY;
-- kind: always_true
CREATE TABLE always_true AS TABLE tickets; CALL protect('always_true'); CREATE POLICY everyone ON always_true USING (true);
-- kind: one_is_one
CREATE TABLE one_is_one AS TABLE tickets; CALL protect('one_is_one'); CREATE POLICY everyone ON one_is_one USING (1 = 1);
-- kind: true_for_delete
CREATE TABLE true_for_delete AS TABLE tickets; CALL protect('true_for_delete');
CREATE POLICY everyone ON true_for_delete FOR DELETE USING (true);
-- kind: owned
CREATE TABLE owned AS TABLE tickets; CALL protect('owned'); ALTER TABLE owned OWNER TO :db;
GRANT USAGE ON SCHEMA late TO :db;
-- kind: one_column
CREATE TABLE one_column AS TABLE tickets; REVOKE ALL ON one_column FROM :read, :write;
GRANT SELECT (body) ON one_column TO :read, :write;
-- kind: through_public
CREATE TABLE through_public AS TABLE tickets; REVOKE ALL ON through_public FROM :read, :write;
GRANT ALL ON through_public TO PUBLIC;
-- kind: other_role
CREATE TABLE other_role AS TABLE tickets; REVOKE ALL ON other_role FROM :read, :write;
GRANT ALL ON other_role TO :"aside"; GRANT USAGE ON SCHEMA late TO :"aside";
-- kind: with_rule
CREATE TABLE with_rule (LIKE tickets); CALL protect('with_rule'); GRANT INSERT ON with_rule TO :read;
CREATE RULE elsewhere AS ON INSERT TO with_rule DO INSTEAD UPDATE tickets SET body = body || '!' RETURNING *;
-- kind: nested_view
-- since: 15
CREATE VIEW inner_view AS TABLE tickets; CREATE VIEW nested_view WITH (security_invoker) AS TABLE inner_view;
-- kind: calling_view
-- since: 15
CREATE FUNCTION everything() RETURNS SETOF tickets LANGUAGE sql SECURITY DEFINER AS 'TABLE public.tickets';
CREATE VIEW calling_view WITH (security_invoker) AS SELECT * FROM everything();
-- kind: definer
-- through: SELECT late.definer()
CREATE FUNCTION definer() RETURNS SETOF tickets LANGUAGE sql SECURITY DEFINER AS 'TABLE public.tickets';
-- kind: definer_procedure
-- through: CALL late.definer_procedure(NULL)
CREATE PROCEDURE definer_procedure(INOUT body text) LANGUAGE sql SECURITY DEFINER AS 'SELECT max(body) FROM public.tickets';
-- kind: step
-- through: SELECT late.gather(1)
CREATE FUNCTION step(text, int) RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT max(body) FROM public.tickets';
REVOKE ALL ON FUNCTION step FROM PUBLIC; CREATE AGGREGATE gather(int) (sfunc = step, stype = text);
-- kind: behind_operator
-- through: SELECT @@@ 1
CREATE FUNCTION behind_operator(int) RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT max(body) FROM public.tickets';
CREATE OPERATOR public.@@@ (rightarg = int, function = behind_operator); REVOKE ALL ON SCHEMA late FROM :read, :write;
-- kind: behind_cast
-- through: SELECT point(1, 1)::json
CREATE FUNCTION behind_cast(point) RETURNS json LANGUAGE sql SECURITY DEFINER AS 'SELECT json_agg(body) FROM public.tickets';
CREATE CAST (point AS json) WITH FUNCTION behind_cast(point); REVOKE ALL ON SCHEMA late FROM :read, :write;
