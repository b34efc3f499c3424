//! Without a schema, a value is read as Debezium would write one from the target's own column.

use segue_core::{Kind, Unfit};

use super::Form;
use super::form::{bytes, text, whole};
use super::moment::{INFINITE_COUNT, Unit};

/// As milliseconds this is the year 2286, and as microseconds April 1970.
const BETWEEN_UNITS: i128 = 10_000_000_000_000;

impl Form {
    /// For a column of this kind and type.
    pub fn untyped(kind: Kind, type_name: &str) -> Self {
        let items = type_name.strip_suffix("[]").and_then(|it| it.split('(').next());
        let items = items.and_then(|name| match name {
            "boolean" => Some(Self::Boolean),
            "smallint" | "integer" | "bigint" => Some(Self::Integer(64)),
            "real" | "double precision" => Some(Self::Float { single: name == "real" }),
            "text" | "character varying" | "character" | "uuid" => Some(Self::Text),
            _ => None,
        });
        // Their strings are Base64, of which their kind says nothing.
        let is_encoded = kind == Kind::Other
            && ["bit", "money", "numeric"].iter().any(|name| type_name.starts_with(name));
        Self::Untyped {
            kind: if is_encoded { Kind::Any } else { kind },
            items: items.map(Box::new),
        }
    }
}

pub fn form(kind: &Kind, value: &[u8], is_mysql: bool) -> Result<Form, Unfit> {
    let is_string = value.starts_with(b"\"");
    let is_number = matches!(value, [b'-' | b'0'..=b'9', ..]);
    let unit = |precision: u8| if precision <= 3 { Unit::Milli } else { Unit::Micro };
    let form = match *kind {
        Kind::Boolean | Kind::Integer { .. } | Kind::Bits(1)
            if matches!(value, b"true" | b"false") =>
        {
            Some(Form::Boolean)
        }
        Kind::Boolean | Kind::Integer { .. } if is_number => Some(Form::Integer(64)),
        Kind::Float { single, .. } => Some(Form::Float { single }),
        Kind::Decimal(_) if is_number => Some(Form::Decimal { scale: 0, precision: None }),
        Kind::Decimal(_) if !is_string => Some(Form::VariableDecimal),
        Kind::Decimal(digits) => {
            let is_digits = text(value)?.bytes().all(|byte| byte.is_ascii_digit());
            let encoded = |scale: u16| Form::Decimal { scale: scale.into(), precision: None };
            match bytes(value) {
                Err(_) => Some(Form::Text),
                Ok(_) => digits.filter(|_| !is_digits).map(|digits| encoded(digits.scale)),
            }
        }
        Kind::Bits(count) if is_string => Some(Form::Bits(Some(count))),
        Kind::Bytes(_) if is_string => Some(Form::Bytes),
        Kind::Date(_) => Some(if is_string { Form::IsoDate } else { Form::Date }),
        Kind::DateTime { .. } | Kind::Instant { .. } if is_string => {
            Some(Form::IsoTimestamp { zoned: true })
        }
        // The count's size has to agree with the column on the unit.
        Kind::DateTime { precision, .. } => {
            let size = whole(value)?.abs();
            let suggested = if size < BETWEEN_UNITS { Unit::Milli } else { Unit::Micro };
            let agrees = size == 0 || size >= INFINITE_COUNT || suggested == unit(precision);
            agrees.then_some(Form::Timestamp(suggested))
        }
        Kind::Time { .. } if is_string => Some(Form::IsoTime),
        Kind::Time { precision, .. } => {
            Some(Form::Time(if is_mysql { Unit::Micro } else { unit(precision) }))
        }
        Kind::Json { .. } if !is_string => Some(Form::Object),
        Kind::Text { .. }
        | Kind::Enum(_)
        | Kind::Set(_)
        | Kind::Uuid
        | Kind::Json { .. }
        | Kind::Other => is_string.then_some(Form::Text),
        _ => None,
    };
    form.ok_or_else(|| Unfit("could mean more than one value, as the message has no schema".into()))
}
