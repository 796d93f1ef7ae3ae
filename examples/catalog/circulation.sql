-- name: overdue_loans
SELECT card_number, title, due_on, current_date - due_on AS days_late
FROM loans
JOIN books USING (book_id)
WHERE returned_on IS NULL AND current_date - due_on >= coalesce($1::int, 1)
ORDER BY due_on;

-- name: expire_holds
DELETE FROM holds
WHERE placed_at < now() - make_interval(hours => $1)
RETURNING hold_id, book_id, card_number;
