-- What the view's tests need besides examples/library.sql.
ALTER ROLE library_write SUPERUSER;
ALTER ROLE library_write SET timezone = 'Europe/Berlin';
CREATE EXTENSION pg_stat_statements;

CREATE TABLE sales AS
SELECT timestamptz '2024-01-15 12:00Z' + n * interval '1 month' AS sold_at, country,
       round((base * (1 + n / 9.0 + sin(n + base) / 4))::numeric, 2) AS amount
FROM generate_series(0, 17) n, (VALUES ('Germany', 21000), ('France', 14000), ('Brazil', 6000)) c (country, base);

CREATE TABLE employee (id int PRIMARY KEY, name text, title text, notes text);
INSERT INTO employee VALUES (1, 'Ada', 'Clerk',
    repeat('She has worked at the desk for years. ', 8) || 'Her contract ends in March and is to be renewed.');

CREATE TABLE events AS SELECT generate_series(1, 20000) AS id;
ALTER TABLE events ADD PRIMARY KEY (id);

-- A policy without row security gives the health report a finding.
CREATE POLICY own ON holds USING (card_number = 1001);
