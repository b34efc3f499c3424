//! What `SHOW CREATE TABLE` prints, taken apart.

use super::edit::{closing, tokens};
use crate::lexer::Token;

/// Checks stay with the columns: they hold for each row at any time, and adding one later would
/// copy the table.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TableParts {
    /// Columns, checks, and the indexes that the table cannot do without.
    pub body: Vec<String>,
    pub indexes: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    /// With any partitions.
    pub options: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ForeignKey {
    pub name: String,
    /// `None` if it is the table's own.
    pub parent_database: Option<String>,
    pub parent: String,
    pub clause: String,
}

impl TableParts {
    /// `key` are the columns by which changes will find their rows.
    pub fn parse(create: &str, key: &[String]) -> Option<Self> {
        let tokens = tokens(create, "");
        let open = tokens.iter().position(|token| token.is("("))?;
        let close = closing(&tokens, open)?;
        let options = create[tokens[close].end()..].trim().to_owned();
        let mut parts = Self { options, ..Self::default() };

        let (mut start, mut numbered, mut has_key) = (open + 1, None, key.is_empty());
        while start < close {
            let mut end = start;
            while end < close && !tokens[end].is(",") {
                end = if tokens[end].is("(") { closing(&tokens, end)? } else { end } + 1;
            }
            let item = &tokens[start..end];
            let clause = create[tokens[start - 1].end()..tokens[end].start].trim().to_owned();
            start = end + 1;

            let first = item.first()?;
            if item.iter().any(|token| token.is("REFERENCES")) {
                parts.foreign_keys.push(ForeignKey::parse(item, clause)?);
            } else if INDEX_KINDS.iter().any(|kind| first.is(kind)) {
                let columns = indexed_columns(item);
                let is_key =
                    first.is("PRIMARY") || (!has_key && first.is("UNIQUE") && columns == key);
                // The server wants an AUTO_INCREMENT column to lead some index.
                let leads = numbered.take_if(|name| columns.first() == Some(name)).is_some();
                has_key |= is_key;
                if is_key || leads { &mut parts.body } else { &mut parts.indexes }.push(clause);
            } else {
                if item.iter().any(|token| token.is("AUTO_INCREMENT")) {
                    numbered = first.name();
                }
                parts.body.push(clause);
            }
        }
        Some(parts)
    }
}

/// A column's definition with another type, where its own has a list in parentheses.
pub fn with_type(column: &str, type_name: &str) -> String {
    let tokens = tokens(column, "");
    let Some(close) = closing(&tokens, 2) else { return column.to_owned() };
    [&column[..tokens[1].start], type_name, &column[tokens[close].end()..]].concat()
}

const INDEX_KINDS: [&str; 6] = ["PRIMARY", "UNIQUE", "KEY", "FULLTEXT", "SPATIAL", "VECTOR"];

fn indexed_columns(index: &[Token<'_>]) -> Vec<String> {
    let list = index.iter().skip_while(|token| !token.is("("));
    list.filter(|token| token.is_backquoted()).filter_map(Token::name).collect()
}

impl ForeignKey {
    fn parse(item: &[Token<'_>], clause: String) -> Option<Self> {
        let after = item.iter().position(|token| token.is("REFERENCES"))? + 1;
        let (parent_database, parent) = match &item[after..] {
            [database, dot, parent, ..] if dot.is(".") => (database.name(), parent.name()?),
            rest => (None, rest.first()?.name()?),
        };
        Some(Self { name: item.get(1)?.name()?, parent_database, parent, clause })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_key_and_the_counters_index_and_defers_the_rest() {
        let create = "CREATE TABLE `a(` (
  `n` int NOT NULL AUTO_INCREMENT,
  `KEY` enum('a,b',')') NOT NULL /*!80023 INVISIBLE */,
  UNIQUE KEY `u` (`KEY`),
  KEY `k` (`KEY`,`n`),
  KEY `n` (`n`),
  CONSTRAINT `f` FOREIGN KEY (`n`) REFERENCES `other`.`p` (`id`),
  CONSTRAINT `c` CHECK ((`n` <> 1))
) ENGINE=InnoDB";
        let parts = TableParts::parse(create, &["KEY".to_owned()]).unwrap();
        assert_eq!(parts.body.len(), 5);
        assert!(parts.body[1].ends_with("INVISIBLE */"));
        assert_eq!(parts.indexes, ["KEY `k` (`KEY`,`n`)"]);
        assert_eq!(parts.foreign_keys[0].parent_database.as_deref(), Some("other"));
        assert_eq!(parts.options, "ENGINE=InnoDB");
    }
}
