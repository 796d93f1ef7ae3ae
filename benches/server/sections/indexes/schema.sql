-- A shop with primary keys and no other index. Values are spread by multiplication, so each run has the same rows.
CREATE TABLE customers AS SELECT n AS id, 'User' || n || '@example.com' AS email, 'c' || n % 40 AS country,
  timestamptz '2022-01-01' + n * interval '15 min' AS joined_at, repeat('x', 60) AS address
  FROM generate_series(1, 50000) n;
CREATE TABLE products AS SELECT n AS id, 'sku' || n AS sku, n % 200 AS category_id, n % 90 + 1 AS price,
  repeat('x', 100) AS description FROM generate_series(1, 20000) n;
CREATE TABLE orders AS SELECT n AS id, (n * 7919::int8 % 50000 + 1)::int AS customer_id, n * 31 % 300 AS store_id,
  CASE WHEN n % 200 = 0 THEN 'pending' WHEN n % 23 = 0 THEN 'cancelled' ELSE 'done' END AS status,
  timestamptz '2023-01-01' + n * interval '3 min' AS placed_at, n % 500 AS total,
  CASE WHEN n % 400 <> 0 THEN timestamptz '2023-01-03' + n * interval '3 min' END AS shipped_at, repeat('x', 80) AS remark
  FROM generate_series(1, 300000) n;
CREATE TABLE lines AS SELECT n AS id, n / 2 + 1 AS order_id, (n * 104729::int8 % 20000 + 1)::int AS product_id,
  n % 5 + 1 AS quantity, n % 90 + 1 AS price, repeat('x', 40) AS remark FROM generate_series(1, 599998) n;
CREATE TABLE events AS SELECT n AS id, (n * 613::int8 % 50000 + 1)::int AS customer_id,
  CASE WHEN n % 100 = 0 THEN 'refund' WHEN n % 7 = 0 THEN 'search' ELSE 'view' END AS kind,
  timestamptz '2024-01-01' + n * interval '1 min' AS at, repeat('x', 100) AS payload FROM generate_series(1, 300000) n;
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE products ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
ALTER TABLE lines ADD PRIMARY KEY (id);
ALTER TABLE events ADD PRIMARY KEY (id);
