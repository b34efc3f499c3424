//! What the catalog must add to a table map before a value can be read.

use super::table_map::Stored;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Declared {
    /// A type that the table map describes in full.
    Plain(Stored),
    Unsigned {
        bytes: u8,
    },
    Bit,
    Char,
    Binary,
    /// Strings of varying length, geometries and vectors.
    Bytes,
    Json,
    Enum(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
    Uuid,
    Inet4,
    Inet6,
}

impl Declared {
    /// Reads a `COLUMN_TYPE` of the information schema. `None` if the log cannot be read for it.
    pub fn parse(column_type: &str, labels: Vec<Vec<u8>>) -> Option<Self> {
        let name_end = column_type.find(['(', ' ']).unwrap_or(column_type.len());
        let (name, rest) = column_type.split_at(name_end);
        let sizes = rest.strip_prefix('(').and_then(|rest| rest.split(')').next()).unwrap_or("");
        let mut sizes = sizes.split(',').map(|size| size.parse().unwrap_or(0));
        let mut size = || sizes.next().unwrap_or(0);
        let integer = |bytes| match rest.contains("unsigned") {
            true => Self::Unsigned { bytes },
            false => Self::Plain(Stored::Integer { bytes }),
        };
        Some(match name {
            "enum" => Self::Enum(labels),
            "set" => Self::Set(labels),
            // The log does not say how long a value in these formats is.
            _ if rest.contains("mariadb-5.3") || rest.contains("5.5 binary format") => return None,
            "tinyint" => integer(1),
            "smallint" => integer(2),
            "mediumint" => integer(3),
            "int" => integer(4),
            "bigint" => integer(8),
            "float" => Self::Plain(Stored::Float),
            "double" => Self::Plain(Stored::Double),
            "decimal" => Self::Plain(Stored::Decimal { precision: size(), scale: size() }),
            "year" if size() != 2 => Self::Plain(Stored::Year),
            "date" => Self::Plain(Stored::Date),
            "time" => Self::Plain(Stored::Time { digits: size() }),
            "datetime" => Self::Plain(Stored::DateTime { digits: size() }),
            "timestamp" => Self::Plain(Stored::Timestamp { digits: size() }),
            "bit" => Self::Bit,
            "char" => Self::Char,
            "binary" => Self::Binary,
            "json" => Self::Json,
            "uuid" => Self::Uuid,
            "inet4" => Self::Inet4,
            "inet6" => Self::Inet6,
            "varchar" | "varbinary" | "vector" => Self::Bytes,
            _ if name.starts_with("geom") => Self::Bytes,
            _ if ["text", "blob", "point", "linestring", "polygon"]
                .iter()
                .any(|it| name.ends_with(it)) =>
            {
                Self::Bytes
            }
            _ => return None,
        })
    }

    /// Whether a column of this type is stored so.
    pub fn fits(&self, stored: Stored) -> bool {
        match (self, stored) {
            (Self::Plain(own), _) => *own == stored,
            (Self::Unsigned { bytes }, _) => stored == Stored::Integer { bytes: *bytes },
            (Self::Bit, Stored::Bit { .. })
            | (Self::Char | Self::Binary, Stored::Padded { .. })
            | (Self::Bytes, Stored::Bytes { .. } | Stored::Compressed { .. })
            | (Self::Json, Stored::Json { .. })
            | (Self::Enum(_), Stored::Enum { .. })
            | (Self::Set(_), Stored::Set { .. })
            | (Self::Uuid | Self::Inet6, Stored::Padded { bytes: 16 })
            | (Self::Inet4, Stored::Padded { bytes: 4 }) => true,
            _ => false,
        }
    }
}
