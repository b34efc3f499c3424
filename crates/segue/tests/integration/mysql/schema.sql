-- What both MySQL and MariaDB take. OWN stands for the database's name.
ALTER DATABASE CHARACTER SET latin1 COLLATE latin1_german1_ci;
CREATE TABLE `odd ``table;` (`a, b` int PRIMARY KEY COMMENT 'it''s;\n(a) \\ comment') COMMENT 'é';
CREATE TABLE customers (
    id int unsigned AUTO_INCREMENT PRIMARY KEY,
    name varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL DEFAULT 'né',
    bio text DEFAULT ('none'),
    since date DEFAULT (curdate()),
    shout varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin AS (upper(name)) STORED,
    letters int AS (char_length(name)) VIRTUAL,
    secret int DEFAULT 7 INVISIBLE,
    last_order int,
    UNIQUE KEY by_name (name), KEY by_letters (letters, id DESC) COMMENT 'short',
    FULLTEXT KEY by_bio (bio), FULLTEXT KEY by_both (name),
    CONSTRAINT named CHECK (name <> '')
) AUTO_INCREMENT = 50 ROW_FORMAT = COMPACT;
CREATE TABLE orders (
    id int AUTO_INCREMENT, customer int unsigned NOT NULL, total decimal(8, 2) CHECK (total >= 0),
    PRIMARY KEY (customer, id), UNIQUE KEY (id),
    CONSTRAINT ordered_by FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE
);
ALTER TABLE customers ADD CONSTRAINT latest FOREIGN KEY (last_order) REFERENCES orders (id);
CREATE TABLE codes (code char(3) NOT NULL, note text, UNIQUE KEY (code),
    mood enum('why?', '😀') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin);
CREATE TABLE log (day int, what varchar(20))
    PARTITION BY RANGE (day) (PARTITION old VALUES LESS THAN (10), PARTITION new VALUES LESS THAN MAXVALUE);

CREATE FUNCTION taxed(amount decimal(8, 2)) RETURNS decimal(8, 2) DETERMINISTIC COMMENT 'with tax'
    RETURN amount * 1.2;
CREATE VIEW totals AS SELECT customer, taxed(sum(total)) AS total FROM OWN.orders GROUP BY customer;
CREATE SQL SECURITY INVOKER VIEW best AS SELECT customer AS totals FROM totals WHERE total > 10;
CREATE VIEW cheap AS SELECT * FROM orders WHERE total < 5 WITH CASCADED CHECK OPTION;

DELIMITER //
CREATE TRIGGER second AFTER INSERT ON orders FOR EACH ROW
BEGIN
    -- A comment; with a semicolon.
    UPDATE OWN.log SET what = concat(what, ' second') WHERE day = NEW.id;
END //
CREATE TRIGGER third AFTER INSERT ON orders FOR EACH ROW PRECEDES second
    INSERT INTO log VALUES (NEW.id, 'first') //
CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' COMMENT 'do it' DO DELETE FROM log //
SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES' //
CREATE PROCEDURE greet(IN who int)
BEGIN
    SELECT 'C:\' || "name" || '¡' FROM "OWN"."customers" WHERE id = who;
END //
DELIMITER ;

INSERT INTO customers (name) VALUES ('Ann'), ('Bob');
INSERT INTO orders (customer, total) VALUES (50, 20), (51, 1);
INSERT INTO codes VALUES ('abc', 'é', '😀');
