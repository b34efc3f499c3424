ALTER DATABASE CHARACTER SET utf8mb4;
CREATE TABLE kinds (
    id int PRIMARY KEY AUTO_INCREMENT, tiny tinyint, byte tinyint unsigned, truth boolean,
    small smallint, medium mediumint unsigned, whole int unsigned, big bigint unsigned,
    single float, wide double, exact decimal(12, 3), words text, western varchar(5) CHARSET latin1,
    padded char(5), fixed binary(4), raw blob, parsed json, day date, seconds datetime,
    milli datetime(3), micro datetime(6), instant timestamp NULL, fine timestamp(3) NULL,
    span time, clock time(6), era year, flag bit(1), bits bit(12), label enum('sad', 'ok', 'a,b'),
    labels set('a', 'b', 'c'), shape geometry, place point, given varchar(5) NOT NULL DEFAULT 'x',
    doubled int AS (tiny * 2) STORED, tripled int AS (tiny * 3) VIRTUAL);
CREATE TABLE odd_key (
    words varchar(9) DEFAULT 'ab', exact decimal(6, 2) DEFAULT 1.5, day date DEFAULT '2020-01-01',
    instant timestamp DEFAULT CURRENT_TIMESTAMP, seconds datetime DEFAULT CURRENT_TIMESTAMP,
    big bigint unsigned DEFAULT 3, PRIMARY KEY (exact, words, day, instant, seconds, big));
CREATE TABLE keyless (a int NOT NULL, b text);
CREATE TABLE last (id int PRIMARY KEY);

CREATE PROCEDURE fill(k int) BEGIN
    INSERT INTO kinds VALUES (
        k, -3, 200, true, -4, 16000000, 4000000000, 9007199254740993, 1.1, 1e100, -12345.678,
        '"é\n😀', 'é', 'ab', x'0001', x'00ff', '["é"]', '2024-02-29', '2024-02-29 12:34:56',
        '1969-12-31 23:59:59.5', '2024-02-29 12:34:56.789012', '2024-02-29 12:34:56',
        '2024-02-29 12:34:56.789', '-838:59:59', '12:34:56.789012', 2024, 1, b'101000000011', 'ok',
        'a,c', ST_GeomFromText('LINESTRING(0 0,1 1)', 4326), point(1.5, 2), 'n', DEFAULT, DEFAULT);
    INSERT INTO kinds (id) VALUES (k + 1);
    INSERT INTO odd_key (words) VALUES (concat('é', k)), (concat('😀', k)), (k);
    INSERT INTO keyless VALUES (k, 'x');
END;
CALL fill(10);
