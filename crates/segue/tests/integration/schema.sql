-- One of each kind of object that an account without superuser can make.
CREATE SCHEMA "Odd ""S";
COMMENT ON SCHEMA "Odd ""S" IS 'it''s; odd';
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE TYPE pair AS (a int, b mood);
CREATE COLLATION plain FROM "C";
CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
CREATE SEQUENCE free;
CREATE AGGREGATE total (int) (sfunc = int4pl, stype = int);
CREATE OPERATOR === (function = int4eq, leftarg = int, rightarg = int);
CREATE OPERATOR === (function = texteq, leftarg = text, rightarg = text);
CREATE PROCEDURE rest() LANGUAGE sql AS 'SELECT 1';

CREATE TABLE t (
    id serial PRIMARY KEY WITH (fillfactor = 70),
    counted int GENERATED ALWAYS AS IDENTITY,
    feeling mood,
    address citext UNIQUE,
    c positive CONSTRAINT small CHECK (c < 100),
    n int NOT NULL,
    during span,
    UNIQUE (c, n) DEFERRABLE,
    EXCLUDE USING gist (during WITH &&)
);
INSERT INTO t (feeling, address, c, n) VALUES ('glad', 'A', 1, 1), ('sad', 'b', 50, 2);
ALTER TABLE t ADD CONSTRAINT tiny CHECK (c < 9) NOT VALID;
CREATE UNIQUE INDEX by_n ON t (n);
ALTER TABLE t REPLICA IDENTITY USING INDEX by_n, CLUSTER ON t_pkey, ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON t TO app USING (true);
CREATE STATISTICS together ON c, n FROM t;
COMMENT ON COLUMN t.feeling IS 'a column';
COMMENT ON INDEX by_n IS 'an index';
COMMENT ON CONSTRAINT small ON t IS 'a check';
COMMENT ON CONSTRAINT t_pkey ON t IS 'a key';
GRANT SELECT (feeling), INSERT ON t TO app;
GRANT USAGE ON SEQUENCE t_id_seq, t_counted_seq TO app;
CREATE FUNCTION doubled(t) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1.n * 2';
REVOKE ALL ON FUNCTION doubled FROM PUBLIC;
CREATE INDEX by_double ON t (doubled(t));

CREATE TABLE "Odd ""S"."no; key" (n int REFERENCES t);
INSERT INTO "Odd ""S"."no; key" VALUES (1), (1);
CREATE TABLE whole (id int PRIMARY KEY, t int REFERENCES t, z int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF whole FOR VALUES FROM (0) TO (9);
CREATE INDEX by_z ON whole (z);
CREATE TABLE of_whole (id int REFERENCES whole);
INSERT INTO whole VALUES (1, 1, 1);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER passes AFTER INSERT ON whole FOR EACH ROW EXECUTE FUNCTION pass();
COMMENT ON TRIGGER passes ON whole IS 'a trigger';
CREATE RULE announce AS ON DELETE TO part DO ALSO NOTIFY deleted;
CREATE TABLE base (a int);
CREATE TABLE child (b int) INHERITS (base);
INSERT INTO child VALUES (1, 2);

CREATE VIEW plain_view AS SELECT id, n FROM t;
CREATE VIEW by_key AS SELECT id, feeling FROM t GROUP BY id;
CREATE MATERIALIZED VIEW z_first AS SELECT id FROM plain_view;
CREATE MATERIALIZED VIEW a_second AS SELECT count(*) FROM z_first;
CREATE INDEX by_id ON z_first (id);
CREATE PUBLICATION feed FOR TABLE t;
GRANT CREATE ON SCHEMA public TO app;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO app;
