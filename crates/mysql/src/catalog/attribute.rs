//! What the connector knows of a column.

use segue_core::ColumnDefault;

use crate::lexer::tokens;

/// Types whose values are read, written and compared alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Year,
    Bit,
    Decimal,
    /// FLOAT and DOUBLE.
    Float,
    /// DATE, TIME, DATETIME and TIMESTAMP.
    Temporal,
    /// CHAR, VARCHAR and TEXT.
    Text,
    /// BINARY, VARBINARY, BLOB and VECTOR.
    Bytes,
    Enum,
    Set,
    /// MySQL's binary type. MariaDB's JSON is text.
    Json,
    Spatial,
    /// Any type that is carried as the server prints it, such as MariaDB's UUID and INET6.
    Printed,
}

#[derive(Debug, Clone)]
pub struct Attribute {
    pub name: String,
    /// Among all the table's columns, from 0.
    pub position: usize,
    /// Such as `mediumint`.
    pub data_type: String,
    /// As the server has it, such as `int(5) unsigned zerofill`.
    pub column_type: String,
    pub class: Class,
    pub is_unsigned: bool,
    /// Of text, ENUM and SET; `utf8` is written `utf8mb3`.
    pub charset: Option<String>,
    pub collation: Option<String>,
    /// Of an ENUM or a SET, in order.
    pub labels: Vec<String>,
    pub is_nullable: bool,
    /// Such as `auto_increment` or `on update current_timestamp`, in lower case.
    pub extra: String,
    /// The expression of a generated column.
    pub generation: Option<String>,
    pub comment: String,
    /// MariaDB puts a string in quotes, and MySQL does not.
    pub default: Option<String>,
}

impl Attribute {
    /// A column that has nothing but a name and a type.
    pub fn new(name: &str, column_type: &str, collation: Option<&str>) -> Self {
        let data_type =
            tokens(column_type).next().map_or("", |word| word.text).to_ascii_lowercase();
        let class = class(&data_type);
        let collation =
            collation.filter(|_| matches!(class, Class::Text | Class::Enum | Class::Set));
        let collation = collation.map(|name| name.replacen("utf8_", "utf8mb3_", 1));
        let labels = tokens(column_type).filter(|token| token.text.starts_with('\''));
        Self {
            name: name.to_owned(),
            position: 0,
            column_type: column_type.to_owned(),
            class,
            is_unsigned: tokens(column_type).any(|word| word.is("unsigned")),
            charset: collation.as_ref().and_then(|name| name.split('_').next()).map(str::to_owned),
            collation,
            labels: labels.map(|label| unquote(label.text)).collect(),
            is_nullable: true,
            extra: String::new(),
            generation: None,
            comment: String::new(),
            default: None,
            data_type,
        }
    }

    pub fn is_auto_increment(&self) -> bool {
        self.extra.contains("auto_increment")
    }

    pub fn is_set_on_update(&self) -> bool {
        self.extra.contains("on update")
    }

    /// `None` also for an expression other than the current time.
    pub fn simple_default(&self) -> Option<ColumnDefault> {
        let text = self.default.as_deref()?;
        if self.class == Class::Temporal && text.to_lowercase().starts_with("current_timestamp") {
            Some(ColumnDefault::Call)
        } else if self.extra.contains("default_generated") || text.ends_with("()") {
            None
        } else if text.len() > 1 && text.starts_with('\'') && text.ends_with('\'') {
            Some(ColumnDefault::Constant(unquote(text)))
        } else {
            Some(ColumnDefault::Constant(text.to_owned()))
        }
    }

    /// The same text for the same type, on MySQL and on MariaDB.
    pub fn type_name(&self) -> String {
        let name = &self.column_type;
        match (self.class, &self.charset) {
            (Class::Enum | Class::Set, _) => name.clone(),
            (Class::Integer | Class::Year, _) if name != "tinyint(1)" => {
                let options = name.find(' ').map_or("", |space| &name[space..]);
                format!("{}{options}", self.data_type)
            }
            (Class::Spatial, _) if name == "geomcollection" => "geometrycollection".to_owned(),
            (Class::Text, Some(charset)) => format!("{} character set {charset}", self.bare_type()),
            _ => self.bare_type().to_ascii_lowercase(),
        }
    }

    /// Without the comment by which MariaDB marks compressed columns and old formats.
    fn bare_type(&self) -> &str {
        self.column_type.split(" /*").next().unwrap_or_default()
    }

    /// The type and collation, for a helper table.
    pub fn definition(&self) -> String {
        match &self.collation {
            Some(collation) => format!("{} COLLATE `{collation}`", self.column_type),
            None => self.column_type.clone(),
        }
    }
}

fn class(data_type: &str) -> Class {
    match data_type {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Class::Integer,
        "year" => Class::Year,
        "bit" => Class::Bit,
        "decimal" => Class::Decimal,
        "float" | "double" => Class::Float,
        "date" | "time" | "datetime" | "timestamp" => Class::Temporal,
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Class::Text,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => {
            Class::Bytes
        }
        "enum" => Class::Enum,
        "set" => Class::Set,
        "json" => Class::Json,
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geometrycollection" | "geomcollection" => Class::Spatial,
        _ => Class::Printed,
    }
}

fn unquote(literal: &str) -> String {
    let mut characters = literal[1..literal.len().max(2) - 1].chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        text.push(match character {
            '\'' => characters.next().unwrap_or(character),
            '\\' => match characters.next().unwrap_or(character) {
                '0' => '\0',
                'n' => '\n',
                'r' => '\r',
                'Z' => '\x1a',
                escaped => escaped,
            },
            _ => character,
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_servers_name_a_type_alike() {
        let name = |text, collation| Attribute::new("c", text, collation).type_name();
        assert_eq!(name("int(10) unsigned zerofill", None), "int unsigned zerofill");
        assert_eq!(name("year(4)", None), "year");
        assert_eq!(name("tinyint(1)", None), "tinyint(1)");
        assert_eq!(name("tinyint(1) unsigned", None), "tinyint unsigned");
        assert_eq!(name("char(3)", Some("utf8_bin")), "char(3) character set utf8mb3");
    }

    #[test]
    fn labels_are_unescaped() {
        let column = Attribute::new("c", r"enum('','It''s','b\\c,\n','unsigned')", None);
        assert_eq!(column.labels, ["", "It's", "b\\c,\n", "unsigned"]);
        assert!(!column.is_unsigned);
    }
}
