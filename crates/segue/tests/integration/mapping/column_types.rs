//! Each engine's column types, with their extremes and a maker of random values, as SQL.

use fastrand::Rng;
use segue_testkit::Engine;

pub struct ColumnType {
    pub name: &'static str,
    pub extremes: &'static [&'static str],
    pub random: fn(&mut Rng) -> String,
}

const fn of(
    name: &'static str,
    extremes: &'static [&'static str],
    random: fn(&mut Rng) -> String,
) -> ColumnType {
    ColumnType { name, extremes, random }
}

/// Only values that every other engine can hold; the others are refused, and tested as such.
pub fn column_types(engine: Engine) -> &'static [ColumnType] {
    match engine {
        Engine::MySql => MYSQL,
        Engine::Postgres => POSTGRES,
        Engine::Sqlite => SQLITE,
    }
}

const DOUBLES: &[&str] =
    &["1.7976931348623157e308", "-2.2250738585072014e-308", "0.30000000000000004", "0"];
const LONGS: &[&str] = &["-9223372036854775808", "9223372036854775807", "9007199254740993"];
const DOCUMENTS: &[&str] = &[
    r#"'{"b": [1, 2.5, null], "aa": {"é": "😀"}, "n": 18446744073709551615}'"#,
    "'null'",
    r#"'""'"#,
];

const MYSQL: &[ColumnType] = &[
    of("tinyint(1)", &["-128", "127", "0", "1", "5"], |rng| rng.i8(..).to_string()),
    of("tinyint unsigned", &["255"], |rng| rng.u8(..).to_string()),
    of("smallint", &["-32768", "32767"], |rng| rng.i16(..).to_string()),
    of("smallint unsigned", &["65535"], |rng| rng.u16(..).to_string()),
    of("mediumint", &["-8388608", "8388607", "-1"], |rng| (rng.i32(..) >> 8).to_string()),
    of("mediumint unsigned", &["16777215"], |rng| (rng.u32(..) >> 8).to_string()),
    of("int", &["-2147483648", "2147483647"], |rng| rng.i32(..).to_string()),
    of("int(5) unsigned zerofill", &["4294967295", "7"], |rng| rng.u32(..).to_string()),
    of("bigint", LONGS, |rng| rng.i64(..).to_string()),
    of("bigint unsigned", &["18446744073709551615"], |rng| rng.u64(..).to_string()),
    of(
        "decimal(65,30)",
        &[
            "-99999999999999999999999999999999999.999999999999999999999999999999",
            "0.000000000000000000000000000001",
        ],
        decimal,
    ),
    of("decimal(10,2)", &["99999999.99", "-0.01", "1.50", "100"], cents),
    of("float", &["16777216", "-0.15625"], quarter),
    of("double", DOUBLES, double),
    of("bit(1)", &["0", "1"], |rng| rng.u8(..2).to_string()),
    of("bit(64)", &["18446744073709551615"], |rng| rng.u64(..).to_string()),
    of("year", &["0", "1901", "2155"], |rng| rng.u16(1901..=2155).to_string()),
    of("date", &["'0005-06-07'", "'9999-12-31'", "'2000-02-29'"], |rng| format!("'{}'", day(rng))),
    of("datetime(6)", &["'0001-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"], moment),
    of("datetime", &["'2021-10-31 02:30:00'"], |rng| format!("'{} 10:20:30'", day(rng))),
    of("timestamp(6) NULL", &["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999999'"], moment),
    of("time(6)", &["'-838:59:59'", "'838:59:59'", "'-00:00:00.000001'", "'24:00:00'"], time),
    of("char(10)", &["''", "' a'", "'😀😀😀😀😀😀😀😀😀😀'"], word),
    of("varchar(10)", &["''", "'a  '", r"'\\N\t\n\r\\'", "'007'", "'1e3'"], word),
    of("varchar(10) CHARACTER SET latin1", &["'€ÿé'", "_latin1 x'81'"], |rng| {
        format!("'é{}'", rng.u8(..))
    }),
    of("varchar(10) CHARACTER SET utf16", &["'😀é'"], word),
    of("text", &["repeat('é', 30000)"], word),
    of("longtext", &["repeat('😀x', 50000)"], word),
    of("binary(4)", &["x'00'", "x'ff5c0a00'"], |rng| format!("x'{:08x}'", rng.u32(..))),
    of("varbinary(20)", &["''", "x'00'"], blob),
    of("longblob", &["repeat(x'00ff5c', 50000)"], blob),
    of("enum('z','a','it''s','1')", &["'z'", "'it''s'", "'1'"], |_| "'a'".into()),
    of("set('z','a','m')", &["''", "'z,a,m'"], |rng| rng.u8(..8).to_string()),
    of("json", DOCUMENTS, document),
    of("geometry", &["ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')"], |rng| {
        format!("POINT({}, 2)", rng.i8(..))
    }),
];

const POSTGRES: &[ColumnType] = &[
    of("boolean", &["true", "false"], |rng| rng.bool().to_string()),
    of("smallint", &["-32768", "32767"], |rng| rng.i16(..).to_string()),
    of("integer", &["-2147483648", "2147483647"], |rng| rng.i32(..).to_string()),
    of("bigint", LONGS, |rng| rng.i64(..).to_string()),
    of(
        "numeric(60,25)",
        &["-99999999999999999999999999999999999.9999999999999999999999999"],
        decimal,
    ),
    of("numeric(10,2)", &["99999999.99", "-0.01", "1.50", "100"], cents),
    of("real", &["16777216", "-0.15625"], quarter),
    of("double precision", DOUBLES, double),
    of("bit(12)", &["B'000000000001'", "B'111111111111'"], |rng| {
        format!("B'{:012b}'", rng.u16(..4096))
    }),
    of("date", &["'0005-06-07'", "'9999-12-31'"], |rng| format!("'{}'", day(rng))),
    of("timestamp", &["'0001-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"], moment),
    of("timestamptz", &["'1900-01-01 00:00:00+05'", "'2100-10-31 02:30:00.5+02'"], moment),
    of("time", &["'24:00:00'", "'00:00:00.000001'"], time),
    of("interval", &["'1 year -2 days 03:04:05.6'"], |rng| format!("'{} hours'", rng.i16(..))),
    of("char(10)", &["''", "' a'", "'😀😀😀😀😀😀😀😀😀😀'"], word),
    of("varchar(10)", &["''", "'a  '", r"E'\\N\t\n\r\b\\'", "'007'"], word),
    of("text", &["repeat('😀x', 50000)"], word),
    of("bytea", &["''", r"decode(repeat('00ff5c', 50000), 'hex')"], |rng| {
        format!(r"'\x{:016x}'", rng.u64(..))
    }),
    of("uuid", &["'ffffffff-ffff-ffff-ffff-ffffffffffff'"], |rng| {
        format!("'{:032x}'", rng.u128(..))
    }),
    of("jsonb", DOCUMENTS, document),
    of("inet", &["'::1'", "'10.0.0.0/8'"], |rng| format!("'10.0.0.{}'", rng.u8(..))),
    of("integer[]", &["'{}'", "'{{1,NULL},{2,3}}'"], |rng| format!("'{{{}}}'", rng.i32(..))),
    of("mood", &["'sad'", "'It''s fine'"], |_| "'sad'".into()),
];

const SQLITE: &[ColumnType] = &[
    of("INTEGER", LONGS, |rng| rng.i64(..).to_string()),
    of("REAL", DOUBLES, double),
    of("NUMERIC(10,2)", &["99999999.99", "-0.01", "100"], cents),
    of("TEXT", &["''", "'007'", r"'\N'", "char(9, 10, 13)", "hex(zeroblob(50000))"], word),
    of("VARCHAR(3)", &["'longer than it says'"], word),
    of("BLOB", &["x''", "zeroblob(100000)"], blob),
    of("BOOLEAN", &["0", "1"], |rng| rng.u8(..2).to_string()),
    of("DATETIME", &["'9999-12-31 23:59:59'"], |rng| format!("'{} 10:20:30'", day(rng))),
    of("DATE", &["'0005-06-07'"], |rng| format!("'{}'", day(rng))),
];

fn decimal(rng: &mut Rng) -> String {
    format!("{}.{}", rng.i64(..), rng.u64(..))
}

fn cents(rng: &mut Rng) -> String {
    format!("{}.{:02}", rng.i16(..), rng.u8(..100))
}

/// Floats whose shortest spelling is exact, so that a wider float prints alike.
fn quarter(rng: &mut Rng) -> String {
    (f32::from(rng.i16(..)) / 4.0).to_string()
}

fn double(rng: &mut Rng) -> String {
    format!("{:e}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(-200..200)))
}

fn day(rng: &mut Rng) -> String {
    format!("{}-{:02}-{:02}", rng.u16(1971..2038), rng.u8(1..=12), rng.u8(1..=28))
}

fn time(rng: &mut Rng) -> String {
    format!(
        "'{:02}:{:02}:{:02}.{}'",
        rng.u8(..24),
        rng.u8(..60),
        rng.u8(..60),
        rng.u32(..1_000_000)
    )
}

fn moment(rng: &mut Rng) -> String {
    format!("'{} {}", day(rng), &time(rng)[1..])
}

fn word(rng: &mut Rng) -> String {
    let letters = ["a", "B", "é", "😀", "''", "\"", ",", "%", "0"];
    format!(
        "'{}'",
        (0..rng.usize(..9)).map(|_| letters[rng.usize(..letters.len())]).collect::<String>()
    )
}

fn blob(rng: &mut Rng) -> String {
    format!("x'{:032x}'", rng.u128(..))
}

fn document(rng: &mut Rng) -> String {
    format!(r#"'{{"k{}": [{}, {}.5], "": true}}'"#, rng.u8(..), rng.i64(..), rng.i16(..))
}
