//! Splitting an index's statements so that those of one table can be built side by side.
//!
//! `CREATE INDEX` shares its lock. Any `ALTER TABLE` would make the table's other builds wait, so
//! what can be is put off until they are done.

use crate::dump::Object;
use crate::dump::text::{statements, words};

pub struct Split {
    pub build: String,
    /// Quick, and possibly empty.
    pub finish: String,
}

pub fn split(object: &Object) -> Split {
    let mut statements = statements(&object.entry.sql);
    let first = statements.next().unwrap_or_default();
    let (build, adopt) = match key_as_index(first) {
        Some((build, adopt)) => (build, Some(adopt)),
        None => (first.to_owned(), None),
    };
    let finish = adopt.into_iter().chain(statements.map(str::to_owned));
    Split { build: format!("{build};"), finish: finish.map(|s| format!("{s};\n")).collect() }
}

/// A statement that builds a plain key's index, and one that makes it the key.
fn key_as_index(statement: &str) -> Option<(String, String)> {
    let (table, name, kind, definition) = match words(statement)[..] {
        ["ALTER", "TABLE", "ONLY", table, "ADD", "CONSTRAINT", name, ref rest @ ..] => match rest {
            ["PRIMARY", "KEY", definition @ ..] => {
                (table, name, "PRIMARY KEY", definition.to_vec())
            }
            ["UNIQUE", definition @ ..] => (table, name, "UNIQUE", definition.to_vec()),
            _ => return None,
        },
        _ => return None,
    };
    let is_special = |word: &&str| ["NULLS", "DEFERRABLE", "WITHOUT"].contains(word);
    (!definition.iter().any(is_special)).then(|| {
        (
            format!("CREATE UNIQUE INDEX {name} ON {table} {}", definition.join(" ")),
            format!("ALTER TABLE ONLY {table} ADD CONSTRAINT {name} {kind} USING INDEX {name}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_keys_are_built_as_indexes() {
        let add = "ALTER TABLE ONLY s.\"a b\"\n    ADD CONSTRAINT k";
        let (build, adopt) =
            key_as_index(&format!("{add} PRIMARY KEY (x, y) INCLUDE (z)")).unwrap();
        assert_eq!(build, "CREATE UNIQUE INDEX k ON s.\"a b\" (x, y) INCLUDE (z)");
        assert_eq!(adopt, "ALTER TABLE ONLY s.\"a b\" ADD CONSTRAINT k PRIMARY KEY USING INDEX k");
        assert_eq!(key_as_index(&format!("{add} UNIQUE (x) DEFERRABLE")), None);
        assert_eq!(key_as_index(&format!("{add} EXCLUDE USING gist (x WITH &&)")), None);
    }
}
