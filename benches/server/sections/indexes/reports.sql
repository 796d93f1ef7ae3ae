SELECT date_trunc('day', placed_at), sum(total) FROM orders WHERE placed_at >= '2024-08-15' GROUP BY 1;
SELECT status, count(*), avg(total) FROM orders WHERE store_id = 12 AND placed_at >= '2024-01-01' GROUP BY 1;
SELECT store_id, count(*) FROM orders WHERE status = 'cancelled' GROUP BY 1;
SELECT p.id, sum(l.quantity * l.price) FROM products p JOIN lines l ON l.product_id = p.id WHERE p.category_id = 17 GROUP BY 1;
SELECT sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.country = 'c7';
SELECT l.product_id, sum(l.quantity) FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.placed_at >= '2024-09-14' GROUP BY 1;
SELECT date_trunc('week', at), count(DISTINCT customer_id) FROM events WHERE kind = 'refund' GROUP BY 1;
SELECT country, count(*) FROM customers WHERE joined_at BETWEEN '2023-03-01' AND '2023-03-31' GROUP BY 1;
