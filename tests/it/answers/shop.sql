-- A shop whose orders have lines, payments and a customer with several addresses. Only some keys are declared.
CREATE TABLE employees (id int PRIMARY KEY, boss int, title varchar(30), salary int);
INSERT INTO employees SELECT n, nullif(n / 3, 0), (ARRAY['Sales Manager', 'Clerk', 'Driver'])[n % 3 + 1], 1000 + n
  FROM generate_series(1, 12) n;
CREATE TABLE customers (id int PRIMARY KEY, name text, country text, tier char(6), credit numeric, profile jsonb);
INSERT INTO customers SELECT n, 'Customer ' || n, (ARRAY['Germany', 'UK', 'France', 'USA'])[n % 4 + 1],
  (ARRAY['gold', 'silver'])[n % 2 + 1], n * 10, jsonb_build_object('plan', (ARRAY['Pro', 'Free'])[n % 2 + 1])
  FROM generate_series(1, 40) n;
CREATE TABLE addresses AS SELECT n AS id, n % 40 + 1 AS customer_id, n <= 40 AS is_main FROM generate_series(1, 80) n;
CREATE TABLE products (id int PRIMARY KEY, category text, price numeric, replaced_by int);
INSERT INTO products SELECT n, (ARRAY['Beverages', 'Seafood', 'Dairy Products'])[n % 3 + 1], n, CASE WHEN n < 3 THEN n + 1 END
  FROM generate_series(1, 15) n;
CREATE TABLE tags AS SELECT n % 15 + 1 AS product_id, 'tag' || n AS tag FROM generate_series(1, 45) n;
CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers, employee_id int, status text,
  freight numeric, day date);
INSERT INTO orders SELECT n, n % 30 + 1, nullif(n % 6, 0), (ARRAY['shipped', 'cancelled', 'in_progress'])[n % 3 + 1],
  n % 17 + 1, date '2024-01-01' + n FROM generate_series(1, 200) n;
CREATE TABLE lines (order_id int REFERENCES orders, product_id int REFERENCES products, quantity int,
  PRIMARY KEY (order_id, product_id));
INSERT INTO lines SELECT o, (o + p) % 15 + 1, p FROM generate_series(1, 200) o, generate_series(1, 3) p;
CREATE TABLE payments (order_id int, amount numeric, method text, day date) PARTITION BY RANGE (day);
CREATE TABLE payments_early PARTITION OF payments FOR VALUES FROM (MINVALUE) TO ('2024-04-01');
CREATE TABLE payments_late PARTITION OF payments DEFAULT;
INSERT INTO payments SELECT n / 2, n, (ARRAY['card', 'bank transfer'])[n % 2 + 1], date '2024-01-01' + n / 2
  FROM generate_series(2, 301) n;
INSERT INTO payments VALUES (NULL, 5, 'card', '2024-06-01');
CREATE VIEW order_lines AS SELECT o.*, l.product_id, l.quantity FROM orders o JOIN lines l ON l.order_id = o.id;
CREATE SCHEMA "Odd One" CREATE TABLE "Big Deals" ("Order" int, "Worth" int, "Kind" text);
INSERT INTO "Odd One"."Big Deals" VALUES (1, 5, 'O''Neil'), (2, 7, 'Other');
ANALYZE;
