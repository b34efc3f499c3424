//! Which of Debezium's types a column gets, and its schema.

use segue_core::{Digits, Engine, Kind};

use super::text::quoted;
use super::time::Unit;

/// PostgreSQL's cells are read as it prints them, since Debezium keeps their padding and spacing.
/// The others' are read in their plain form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    Boolean,
    Integer {
        bits: u8,
    },
    Year,
    Float {
        single: bool,
    },
    Decimal {
        precision: Option<u16>,
        scale: u16,
    },
    VariableDecimal,
    /// With the last part of the name of Debezium's type, if it has one.
    Text(Option<&'static str>),
    Labels {
        name: &'static str,
        allowed: String,
    },
    Bytes,
    HexBytes,
    BitString {
        length: u32,
    },
    BitNumber {
        length: u32,
    },
    Date,
    Timestamp(Unit),
    Instant {
        digits: u8,
    },
    Time(Unit),
    ZonedTime,
    Interval,
    /// MySQL's: the id of a reference system, then well-known binary.
    Geometry {
        is_point: bool,
    },
    /// PostgreSQL's: `(x,y)`.
    Point,
    Array(Box<Form>),
}

pub const TEXT: Form = Form::Text(None);
pub const JSON: Form = Form::Text(Some("Json"));

impl Form {
    pub fn new(engine: Engine, kind: &Kind, type_name: &str) -> Self {
        let named = match engine {
            Engine::Postgres => of_postgres(type_name),
            Engine::MySql => of_mysql(type_name),
            Engine::Sqlite | Engine::Mongo => None,
        };
        named.unwrap_or_else(|| of_kind(kind, engine == Engine::Postgres))
    }

    /// What its schema has between the braces.
    pub fn schema(&self, optional: bool) -> String {
        let plain = |name: &str| format!(r#""type":"{name}","optional":{optional}"#);
        let named = |name: &str, logical: &str| {
            format!(r#"{},"name":"io.debezium.{logical}","version":1"#, plain(name))
        };
        let record = |fields: &[(&str, bool, &str)], more: &str, logical: &str| {
            let fields = super::origin::simple_fields(fields);
            format!(
                r#""type":"struct","fields":[{fields}{more}],"optional":{optional},"name":"io.debezium.data.{logical}"#
            )
        };
        match self {
            Self::Boolean => plain("boolean"),
            Self::Integer { bits } => plain(&format!("int{bits}")),
            Self::Year => named("int32", "time.Year"),
            Self::Float { single } => plain(if *single { "float" } else { "double" }),
            Self::Decimal { precision, scale } => format!(
                r#"{},"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{{"scale":"{scale}"{}}}"#,
                plain("bytes"),
                precision
                    .map_or(String::new(), |it| format!(r#","connect.decimal.precision":"{it}""#))
            ),
            Self::VariableDecimal => record(
                &[("int32", false, "scale"), ("bytes", false, "value")],
                "",
                r#"VariableScaleDecimal","version":1,"doc":"Variable scaled decimal""#,
            ),
            Self::Text(None) => plain("string"),
            Self::Text(Some(name)) => named("string", &format!("data.{name}")),
            Self::Labels { name, allowed } => format!(
                r#"{},"parameters":{{"allowed":{}}}"#,
                named("string", &format!("data.{name}")),
                quoted(allowed)
            ),
            Self::Bytes | Self::HexBytes => plain("bytes"),
            Self::BitString { length } | Self::BitNumber { length } => {
                format!(r#"{},"parameters":{{"length":"{length}"}}"#, named("bytes", "data.Bits"))
            }
            Self::Date => named("int32", "time.Date"),
            Self::Timestamp(Unit::Milli) => named("int64", "time.Timestamp"),
            Self::Timestamp(Unit::Micro) => named("int64", "time.MicroTimestamp"),
            Self::Instant { .. } => named("string", "time.ZonedTimestamp"),
            Self::Time(Unit::Milli) => named("int32", "time.Time"),
            Self::Time(Unit::Micro) => named("int64", "time.MicroTime"),
            Self::ZonedTime => named("string", "time.ZonedTime"),
            Self::Interval => named("int64", "time.MicroDuration"),
            Self::Geometry { is_point: false } => record(
                &[("bytes", false, "wkb"), ("int32", true, "srid")],
                r#",{"type":"map","keys":{"type":"string","optional":false},"values":{"type":"string","optional":false},"optional":true,"field":"extensions"}"#,
                r#"geometry.Geometry","version":2,"doc":"Geometry""#,
            ),
            Self::Geometry { is_point: true } | Self::Point => record(
                &[
                    ("double", false, "x"),
                    ("double", false, "y"),
                    ("bytes", true, "wkb"),
                    ("int32", true, "srid"),
                ],
                "",
                r#"geometry.Point","version":1,"doc":"Geometry (POINT)""#,
            ),
            Self::Array(element) => {
                let items = element.schema(true);
                format!(r#""type":"array","items":{{{items}}},"optional":{optional}"#)
            }
        }
    }
}

fn of_kind(kind: &Kind, is_postgres: bool) -> Form {
    let labels = |name, labels: &[String]| {
        let labels: Vec<_> = labels.iter().map(|label| label.replace(',', "\\,")).collect();
        Form::Labels { name, allowed: labels.join(",") }
    };
    match *kind {
        Kind::Boolean | Kind::Bits(1) => Form::Boolean,
        Kind::Integer { max, .. } => {
            let bits = [8, 16, 32].into_iter().find(|bits| max < 1 << (bits - 1));
            Form::Integer { bits: bits.unwrap_or(64) }
        }
        Kind::Decimal(Some(Digits { precision, scale })) => {
            Form::Decimal { precision: Some(precision), scale }
        }
        Kind::Decimal(None) if is_postgres => Form::VariableDecimal,
        Kind::Float { single, .. } => Form::Float { single },
        Kind::Bits(length) if is_postgres => Form::BitString { length },
        Kind::Bits(length) => Form::BitNumber { length },
        Kind::Bytes(_) if is_postgres => Form::HexBytes,
        Kind::Bytes(_) => Form::Bytes,
        Kind::Enum(ref allowed) => labels("Enum", allowed),
        Kind::Set(ref allowed) => labels("EnumSet", allowed),
        Kind::Uuid => Form::Text(Some("Uuid")),
        Kind::Json { .. } => JSON,
        Kind::Date(_) => Form::Date,
        Kind::DateTime { precision, .. } => Form::Timestamp(Unit::for_precision(precision)),
        Kind::Instant { precision, .. } => Form::Instant { digits: precision },
        Kind::Time { of_day: true, precision } => Form::Time(Unit::for_precision(precision)),
        Kind::Time { .. } => Form::Time(Unit::Micro),
        Kind::Decimal(None) | Kind::Text { .. } | Kind::Other | Kind::Any => TEXT,
    }
}

/// Covers the elements of arrays too, which have no kind.
fn of_postgres(type_name: &str) -> Option<Form> {
    if let Some(element) = type_name.strip_suffix("[]") {
        // The elements of this one are separated by semicolons.
        let array = || Form::Array(Box::new(of_postgres(element).unwrap_or(TEXT)));
        return (element != "box").then(array);
    }
    let mut pieces = type_name.split(['(', ')']);
    let (name, sizes, rest) = (pieces.next()?, pieces.next(), pieces.next().unwrap_or_default());
    let sizes = sizes.into_iter().flat_map(|sizes| sizes.split(','));
    let sizes: Vec<u32> = sizes.map(|size| size.parse().ok()).collect::<Option<_>>()?;
    let digits = sizes.first().map_or(6, |digits| *digits as u8);
    Some(match (format!("{name}{rest}").as_str(), &sizes[..]) {
        ("boolean", _) | ("bit", [1]) => Form::Boolean,
        ("smallint", _) => Form::Integer { bits: 16 },
        ("integer", _) => Form::Integer { bits: 32 },
        ("bigint" | "oid", _) => Form::Integer { bits: 64 },
        ("real", _) => Form::Float { single: true },
        ("double precision", _) => Form::Float { single: false },
        ("numeric", &[precision, scale]) => {
            Form::Decimal { precision: Some(precision as u16), scale: scale as u16 }
        }
        ("numeric", _) => Form::VariableDecimal,
        ("money", _) => Form::Decimal { precision: None, scale: 2 },
        ("bit" | "bit varying", _) => {
            Form::BitString { length: sizes.first().copied().unwrap_or(i32::MAX as u32) }
        }
        ("bytea", _) => Form::HexBytes,
        ("json" | "jsonb", _) => JSON,
        ("uuid", _) => Form::Text(Some("Uuid")),
        ("xml", _) => Form::Text(Some("Xml")),
        ("tsvector", _) => Form::Text(Some("Tsvector")),
        ("date", _) => Form::Date,
        ("timestamp without time zone", _) => Form::Timestamp(Unit::for_precision(digits)),
        ("timestamp with time zone", _) => Form::Instant { digits },
        ("time without time zone", _) => Form::Time(Unit::for_precision(digits)),
        ("time with time zone", _) => Form::ZonedTime,
        ("point", _) => Form::Point,
        (name, _) if name == "interval" || name.starts_with("interval ") => Form::Interval,
        _ => return None,
    })
}

fn of_mysql(type_name: &str) -> Option<Form> {
    match type_name.strip_prefix("multi").unwrap_or(type_name) {
        "year" => Some(Form::Year),
        "point" | "linestring" | "polygon" | "geometry" | "geometrycollection" => {
            Some(Form::Geometry { is_point: type_name == "point" })
        }
        _ => None,
    }
}

/// What a column of SQLite is taken to hold, by the rules for its affinity. A `Decimal` goes as text.
pub fn sqlite_kind(type_name: &str) -> Kind {
    let name = type_name.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if has(&["INT"]) => Kind::Integer { min: i64::MIN.into(), max: i64::MAX.into() },
        () if has(&["CHAR", "CLOB", "TEXT"]) => Kind::Other,
        () if has(&["BLOB"]) => Kind::Bytes(segue_core::Length::Unlimited),
        () if has(&["REAL", "FLOA", "DOUB"]) => Kind::Float { single: false, finite: false },
        () => Kind::Decimal(None),
    }
}
