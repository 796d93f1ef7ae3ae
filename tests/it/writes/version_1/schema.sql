-- The tables as they were before the writes whose records lie beside this file.
CREATE TABLE members (id int PRIMARY KEY, name text, fees numeric(6, 2), updated_at timestamptz DEFAULT '2020-01-02');
CREATE TABLE history (id serial PRIMARY KEY, member int, fees numeric);
INSERT INTO members VALUES (1, 'Ann', 4.50), (2, 'Bo', 1), (3, NULL, 2);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN NEW.updated_at = now(); INSERT INTO history (member, fees) VALUES (OLD.id, OLD.fees); RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE UPDATE ON members FOR EACH ROW EXECUTE FUNCTION touch();

CREATE TABLE authors (id int PRIMARY KEY, name text);
CREATE TABLE books (id int PRIMARY KEY, author int REFERENCES authors ON DELETE CASCADE, tags text[]);
INSERT INTO authors VALUES (1, E'Bront\u00eb "C."\n'), (2, 'Eliot');
INSERT INTO books VALUES (1, 1, '{a,"b c"}'), (2, 1, NULL), (3, 2, '{}');

CREATE TABLE holds (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, about jsonb);

CREATE TABLE shelves (code text PRIMARY KEY, room int);
INSERT INTO shelves VALUES ('a', 1), ('b', 2), ('c', 3);

CREATE TABLE visits (day date, door text);
INSERT INTO visits VALUES ('2020-01-01', 'east'), ('2020-01-01', 'east'), ('2020-01-01', 'west'), ('2020-01-02', 'east');

CREATE TABLE copies (id int PRIMARY KEY, price int);
INSERT INTO copies SELECT n, 10 * n FROM generate_series(1, 111) n;
