use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// Empty in engines that have no schemas within a database.
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    /// A free name for this table once it has moved away.
    #[must_use]
    pub fn retired(&self, max_bytes: usize, taken: &BTreeSet<Self>) -> Self {
        let candidate = |number: u32| {
            let suffix = if number == 1 { "_moved".to_owned() } else { format!("_moved{number}") };
            let stem = &self.name[..self.name.floor_char_boundary(max_bytes - suffix.len())];
            Self::new(&self.schema, format!("{stem}{suffix}"))
        };
        (1..).map(candidate).find(|name| !taken.contains(name)).expect("numbers outlast names")
    }
}

/// Quotes only the parts that need it, so that the text is unambiguous and `--tables` reads it back.
impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |part: &str| {
            if part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_') {
                part.to_owned()
            } else {
                format!("\"{}\"", part.replace('"', "\"\""))
            }
        };
        if !self.schema.is_empty() {
            write!(formatter, "{}.", spell(&self.schema))?;
        }
        formatter.write_str(&spell(&self.name))
    }
}

/// A name that is short and plain enough to be part of any engine's identifiers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkflowName(String);

impl WorkflowName {
    const MAX_LENGTH: usize = 32;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The spelling used in the names of helper objects.
    pub fn identifier(&self) -> String {
        self.0.to_ascii_lowercase().replace('-', "_")
    }
}

impl FromStr for WorkflowName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if plain && (1..=Self::MAX_LENGTH).contains(&name.len()) {
            return Ok(Self(name.to_owned()));
        }
        Err(Error::usage(format!(
            "a name is 1 to {} letters, digits, '-' or '_'",
            Self::MAX_LENGTH
        )))
    }
}

impl fmt::Display for WorkflowName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retired_names_fit_and_do_not_collide() {
        let table = TableName::new("s", "é".repeat(31));
        let first = table.retired(63, &BTreeSet::new());
        assert_eq!(first.name, "é".repeat(28) + "_moved");
        assert_eq!(table.retired(63, &[first].into()).name, "é".repeat(28) + "_moved2");
    }
}
