-- One item of a WITH list: in psql, put `WITH` or a comma before it.
--
-- In SQL_ASCII a text is any bytes, and Postgres would refuse the whole answer for one that is not part of a UTF-8
-- character. Replacing each match of this pattern with its first group leaves those bytes out.
stray_bytes (pattern) AS NOT MATERIALIZED (SELECT
  E'((?:[\\xC2-\\xDF]|\\xE0[\\xA0-\\xBF]|\\xED[\\x80-\\x9F]|(?:[\\xE1-\\xEC\\xEE\\xEF]'
  '|\\xF0[\\x90-\\xBF]|[\\xF1-\\xF3][\\x80-\\xBF]|\\xF4[\\x80-\\x8F])[\\x80-\\xBF])[\\x80-\\xBF])'
  '|[\\x80-\\xFF]')
