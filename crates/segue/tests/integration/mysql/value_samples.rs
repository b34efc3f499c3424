//! Column types, each with SQL for its extremes and for a random value.

use fastrand::Rng;
use segue_testkit::mysql::Flavour;

pub struct Sample {
    pub column_type: String,
    pub extremes: Vec<String>,
    pub random: Box<dyn Fn(&mut Rng) -> String>,
}

/// `extremes` are separated by `|`.
fn sample(
    column_type: &str,
    extremes: &str,
    random: impl Fn(&mut Rng) -> String + 'static,
) -> Sample {
    let extremes = extremes.split('|').map(str::to_owned).collect();
    Sample { column_type: column_type.to_owned(), extremes, random: Box::new(random) }
}

pub fn samples(flavour: Flavour) -> Vec<Sample> {
    let mut samples: Vec<_> = [numbers(), times(), strings()].into_iter().flatten().collect();
    if flavour == Flavour::MariaDb {
        let long = "'' | 'short' | REPEAT('ab', 200)";
        let address = |it: &mut Rng| {
            let words = [0; 8].map(|_| format!("{:x}", it.u16(..) * it.u16(..2)));
            format!("'{}'", words.join(":"))
        };
        samples.extend([
            sample("varchar(500) COMPRESSED", long, |it| text(it, 300)),
            sample("blob COMPRESSED", long, |it| bytes(it, 300)),
            sample("uuid", "'00000000-0000-0000-0000-000000000000'", |it| {
                format!(
                    "'{:012x}{}{:03x}9{:015x}'",
                    it.u64(..1 << 48),
                    it.u8(1..8),
                    it.u16(..4096),
                    it.u64(..1 << 60)
                )
            }),
            sample("inet6", "'::' | '::1' | '1::' | '::1.2.3.4' | '::ffff:1.2.3.0'", address),
        ]);
    }
    if flavour == Flavour::MySql9 {
        let vector = |it: &mut Rng| format!("STRING_TO_VECTOR('[{}, {}]')", it.f32(), -it.f32());
        samples.push(sample("vector(2)", "STRING_TO_VECTOR('[0, 1e30]')", vector));
    }
    samples
}

fn numbers() -> Vec<Sample> {
    let mut samples = Vec::new();
    for (name, bits) in
        [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]
    {
        let half = 1_i128 << (bits - 1);
        for (name, least, most) in
            [(name.to_owned(), -half, half - 1), (format!("{name} unsigned"), 0, 2 * half - 1)]
        {
            let extremes = format!("{least} | {most} | 0 | {}", least.max(-1));
            samples.push(sample(&name, &extremes, move |it| it.i128(least..=most).to_string()));
        }
    }
    for (whole, scale) in [(65, 0), (35, 30), (0, 9), (9, 1), (10, 10), (3, 2)] {
        let most = format!("0{}.{}0", "9".repeat(whole), "9".repeat(scale));
        let name = format!("decimal({},{scale})", whole + scale);
        samples.push(sample(&name, &format!("{most} | -{most} | 0 | -0.1"), move |it| {
            let (sign, length) = (sign(it), it.usize(..=whole));
            format!("{sign}0{}.{}0", digits(it, length), digits(it, scale))
        }));
    }
    for bits in [1, 9, 64] {
        let most = u64::MAX >> (64 - bits);
        let random = move |it: &mut Rng| it.u64(..=most).to_string();
        samples.push(sample(&format!("bit({bits})"), &format!("0 | {most}"), random));
    }
    samples.extend([
        sample("int(6) zerofill", "0 | 7", |it| it.u32(..).to_string()),
        sample("decimal(6,2) zerofill", "0 | 7.5", |it| it.u8(..).to_string()),
        sample("float", "0 | 3.4028234e38 | -1.4e-45 | 16777217 | 0.1", |it| float(it, 37)),
        sample("float(7,3)", "0 | 9999.999 | -0.001", |it| float(it, 2)),
        sample(
            "double",
            "0 | 1.7976931348623157e308 | -5e-324 | 0.1 | -1.2345678901234567e-100",
            |it| float(it, 300),
        ),
    ]);
    samples
}

fn times() -> Vec<Sample> {
    let mut samples = vec![
        sample("year", "0 | 1901 | 2155", |it| it.u16(1901..2155).to_string()),
        sample("date", "'0000-00-00' | '9999-12-31' | '2020-00-05' | '2021-02-31'", |it| {
            format!("'{}'", day(it, 1..9999))
        }),
    ];
    for precision in 0..=6 {
        let [nines, least] = ["999999", "000001"].map(|digits| &digits[6 - precision..]);
        let clock = move |it: &mut Rng, hours| {
            let fraction = digits(it, precision);
            format!("{}:{}:{}.{fraction}0", it.u16(..hours), it.u8(..60), it.u8(..60))
        };
        samples.extend([
            sample(
                &format!("time({precision})"),
                &format!(
                    "'838:59:59' | '-838:59:59' | '-00:00:00.{least}0' | '-1:2:3.{nines}0' | 0"
                ),
                move |it| format!("'{}{}'", sign(it), clock(it, 838)),
            ),
            sample(
                &format!("datetime({precision})"),
                &format!("0 | '9999-12-31 23:59:59.{nines}0' | '0001-01-01 00:00:00.{least}0'"),
                move |it| format!("'{} {}'", day(it, 1..9999), clock(it, 24)),
            ),
            sample(
                &format!("timestamp({precision})"),
                &format!("0 | '1970-01-01 05:45:01' | '2038-01-19 08:59:07.{nines}0'"),
                move |it| format!("'{} {}'", day(it, 1971..2038), clock(it, 24)),
            ),
        ]);
    }
    samples
}

fn strings() -> Vec<Sample> {
    let odd = r"'' | ' ' | 'a ' | '\0' | '\\N' | '\t\n\r''é' | 'NULL'";
    let raw = "'' | X'00' | X'2000' | X'0020' | X'ff5c0a'";
    let labels = |count: usize| (0..count).map(|n| format!("'m{n}'")).collect::<Vec<_>>().join(",");
    let point = |it: &mut Rng| format!("POINT({}, {})", float(it, 5), float(it, 5));
    let mut samples = vec![
        sample("binary(4)", raw, |it| bytes(it, 4)),
        sample("varbinary(300)", raw, |it| bytes(it, 300)),
        sample("tinyblob", raw, |it| bytes(it, 255)),
        sample("longblob", "REPEAT(X'00ff', 40000)", |it| bytes(it, 50)),
        sample(r"enum('b','a','it''s','c\\d','é, x')", "'bad' | 1 | 5", |it| {
            it.u8(1..6).to_string()
        }),
        sample("enum('2','1')", "'bad' | 1 | 2", |it| it.u8(1..3).to_string()),
        sample(&format!("enum({})", labels(300)), "0 | 300", |it| it.u16(1..300).to_string()),
        sample("set('b','a','é')", "0 | 7", |it| it.u8(..8).to_string()),
        sample(&format!("set({})", labels(64)), "'m63' | 'm0,m63'", |it| {
            it.u64(..1 << 63).to_string()
        }),
        sample("point", "POINT(0, 0)", point),
        sample("geometry", "ST_GeomFromText('POLYGON((0 0,0 1,1 1,0 0))', 4326)", point),
        sample("json", JSON_EXTREMES, |it| format!("'{}'", json(it, 3))),
    ];
    for name in ["char(10)", "char(100)", "varchar(10)", "varchar(100)", "tinytext", "mediumtext"] {
        samples.push(sample(name, odd, |it| text(it, 10)));
    }
    for charset in ["latin1", "utf16", "sjis"] {
        for name in ["char(10)", "text"] {
            samples
                .push(sample(&format!("{name} CHARACTER SET {charset}"), odd, |it| text(it, 10)));
        }
    }
    samples
}

const JSON_EXTREMES: &str = r#"'null' | '""' | '[]' | '{}' | '"\\u0000\\u001f\\b\\t\\"\\\\/"'
    | '[32767, 32768, -32769, 2147483648, -9223372036854775808, 18446744073709551615]'
    | '[3e0, 1e14, 1e15, 1e16, 1234567890123456.5, 1e-15, 9e-16, 0e0, 1e300]'
    | JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000, 'list', JSON_ARRAY(1, TRUE))"#;

fn json(random: &mut Rng, depth: u8) -> String {
    let items = |it: &mut Rng| (0..it.u8(..4)).map(|_| json(it, depth - 1)).collect::<Vec<_>>();
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => ["null", "true", "false"][random.usize(..3)].to_owned(),
        1 => (random.i64(..) >> random.u8(..64)).to_string(),
        2 => format!("{}", f64::from(random.i32(..)) / 1024.0),
        3 => text(random, 6).replace('\'', "\""),
        4 => format!("[{}]", items(random).join(",")),
        _ => {
            let member = |(n, item): (usize, &String)| format!("\"{}\":{item}", 1000 >> (3 * n));
            format!(
                "{{{}}}",
                items(random).iter().enumerate().map(member).collect::<Vec<_>>().join(",")
            )
        }
    }
}

fn sign(random: &mut Rng) -> &'static str {
    if random.bool() { "-" } else { "" }
}

fn digits(random: &mut Rng, count: usize) -> String {
    (0..count).map(|_| random.digit(10)).collect()
}

fn float(random: &mut Rng, exponent: i32) -> String {
    format!("{}{}e{}", sign(random), random.f64(), random.i32(-exponent..=exponent))
}

fn day(random: &mut Rng, years: std::ops::Range<u16>) -> String {
    format!("{:04}-{}-{}", random.u16(years), random.u8(1..13), random.u8(1..29))
}

fn text(random: &mut Rng, most: usize) -> String {
    let alphabet = ['a', 'Z', ' ', ',', 'é', '€', '表', '😀'];
    let text: String = (0..random.usize(..=most)).map(|_| alphabet[random.usize(..8)]).collect();
    format!("'{text}'")
}

fn bytes(random: &mut Rng, most: usize) -> String {
    let digits: String = (0..2 * random.usize(..=most)).map(|_| random.digit(16)).collect();
    format!("X'{digits}'")
}
