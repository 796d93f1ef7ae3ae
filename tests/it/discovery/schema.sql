CREATE TABLE staff (id int PRIMARY KEY, boss int CONSTRAINT boss REFERENCES staff ON DELETE SET NULL);
INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 1);

CREATE TABLE badges (holder int PRIMARY KEY CONSTRAINT holder REFERENCES staff);
INSERT INTO badges VALUES (1), (2);

-- Neither index allows only one desk each.
CREATE TABLE desks (sitter int CONSTRAINT sitter REFERENCES staff, is_main bool, room int, UNIQUE (sitter, room));
CREATE UNIQUE INDEX ON desks (sitter) WHERE is_main;
INSERT INTO desks VALUES (1, true, 1), (1, false, 2);

CREATE TABLE airports (code text PRIMARY KEY);
CREATE TABLE flights (
    origin text CONSTRAINT a_origin REFERENCES airports,
    destination text CONSTRAINT b_destination REFERENCES airports
);
INSERT INTO airports VALUES ('AMS'), ('OSL');
INSERT INTO flights VALUES ('AMS', 'OSL'), ('AMS', 'OSL');

-- The key's columns stand in another order than the table's, at both ends.
CREATE TABLE "Order" ("shopId" int, "select" int, PRIMARY KEY ("select", "shopId"));
CREATE TABLE "user" (
    "Shop ""id""" int, "from" int,
    CONSTRAINT placed FOREIGN KEY ("from", "Shop ""id""") REFERENCES "Order" ON DELETE CASCADE
);
INSERT INTO "Order" VALUES (1, 2);
INSERT INTO "user" VALUES (1, 2), (1, 2);

CREATE SCHEMA "Old.hr"
    CREATE TABLE staff (id int PRIMARY KEY, successor int UNIQUE CONSTRAINT successor REFERENCES public.staff)
    CREATE TABLE leaves (person int REFERENCES staff);
INSERT INTO "Old.hr".staff VALUES (7, 1);
INSERT INTO "Old.hr".leaves VALUES (7), (7);

-- Partitioned at both ends, two levels deep, with a partition whose columns are in another order.
CREATE TABLE events (id int PRIMARY KEY, host int CONSTRAINT host REFERENCES staff) PARTITION BY RANGE (id);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
CREATE TABLE events_first PARTITION OF events_old DEFAULT;
CREATE TABLE events_new (host int, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION events_new DEFAULT;
CREATE TABLE tickets (id int, event int CONSTRAINT event REFERENCES events) PARTITION BY LIST (id);
CREATE TABLE tickets_one PARTITION OF tickets FOR VALUES IN (1);
CREATE TABLE tickets_rest PARTITION OF tickets DEFAULT;
INSERT INTO events VALUES (1, 1), (2, 1), (11, 1), (12, 1);
INSERT INTO tickets VALUES (1, 1), (1, 1), (1, 11), (1, 11), (2, 1), (2, 1);

-- A primary key does not reach the tables that inherit.
CREATE TABLE cities (id int PRIMARY KEY);
CREATE TABLE capitals () INHERITS (cities);
CREATE TABLE streets (city int REFERENCES cities);
INSERT INTO cities VALUES (1);
INSERT INTO capitals VALUES (1);
INSERT INTO streets VALUES (1);

CREATE VIEW bosses AS SELECT boss FROM staff;
