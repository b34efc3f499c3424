use serde::{Deserialize, Serialize};

use crate::{Error, Result, TableName};

/// The tables that a workflow covers: `table`, `schema.table` or `schema.*`, with SQL's quoting.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Pattern {
    schema: Option<String>,
    /// `None` stands for every table.
    name: Option<String>,
}

impl Selection {
    /// Each argument is a comma-separated list, as typed after `--tables` or `--exclude-tables`.
    pub fn parse(include: &[String], exclude: &[String]) -> Result<Self> {
        Ok(Self { include: parse_lists(include)?, exclude: parse_lists(exclude)? })
    }

    pub fn is_everything(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    /// Whether the user listed the tables to move, as opposed to those to leave.
    pub fn lists_tables(&self) -> bool {
        !self.include.is_empty()
    }

    /// `lineage` is a table and its ancestors: partitions and children follow their parents.
    pub fn includes<'a>(&self, lineage: impl IntoIterator<Item = &'a TableName> + Clone) -> bool {
        let any = |patterns: &[Pattern]| {
            lineage.clone().into_iter().any(|table| patterns.iter().any(|p| p.matches(table)))
        };
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }

    /// Explains each pattern that names no table, or a table in more than one schema.
    pub fn mistakes(&self, tables: &[TableName]) -> Vec<Error> {
        let mistake = |pattern: &Pattern| {
            let found: Vec<_> = tables.iter().filter(|table| pattern.matches(table)).collect();
            let name = pattern.name.as_deref().unwrap_or("*");
            let typed = pattern.schema.as_ref().map_or(name.to_owned(), |s| format!("{s}.{name}"));
            if found.is_empty() {
                let alike = tables.iter().find(|table| table.name.eq_ignore_ascii_case(name));
                let hint = alike.map_or_else(
                    || "name it as table, schema.table or schema.*".to_owned(),
                    |table| format!("did you mean {table}?"),
                );
                Some(Error::failed(format!("the source has no table {typed}")).hint(hint))
            } else if pattern.schema.is_none() && pattern.name.is_some() && found.len() > 1 {
                let choices: Vec<_> = found.iter().map(ToString::to_string).collect();
                let error = Error::failed(format!("more than one schema has a table {typed}"));
                Some(error.hint(format!("name one of {}", choices.join(", "))))
            } else {
                None
            }
        };
        self.include.iter().chain(&self.exclude).filter_map(mistake).collect()
    }
}

impl Pattern {
    fn matches(&self, table: &TableName) -> bool {
        self.schema.as_ref().is_none_or(|schema| *schema == table.schema)
            && self.name.as_ref().is_none_or(|name| *name == table.name)
    }

    fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            Error::usage(format!("'{text}' is not a table name"))
                .hint("write table, schema.table or schema.*, with \"double quotes\" if needed")
        };
        let identifier = |part: &str| match part.strip_prefix('"') {
            Some(rest) => rest.strip_suffix('"').map(|inner| inner.replace("\"\"", "\"")),
            None => (!part.is_empty() && !part.contains(['"', '*'])).then(|| part.to_owned()),
        };
        let (schema, name) = match split_outside_quotes(text, '.')[..] {
            [name] => (None, name),
            [schema, name] => (Some(identifier(schema).ok_or_else(invalid)?), name),
            _ => return Err(invalid()),
        };
        let name = if name == "*" { None } else { Some(identifier(name).ok_or_else(invalid)?) };
        Ok(Self { schema, name })
    }
}

/// Reads `table` or `schema.table`.
impl std::str::FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Pattern { schema, name } = Pattern::parse(text)?;
        let name =
            name.ok_or_else(|| Error::usage(format!("'{text}' names more than one table")))?;
        Ok(Self::new(schema.unwrap_or_default(), name))
    }
}

fn parse_lists(lists: &[String]) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for list in lists {
        let mut items = split_outside_quotes(list, ',');
        items.retain(|item| !item.is_empty());
        // An unset shell variable must not select the whole database.
        if items.is_empty() {
            return Err(Error::usage("the list of tables is empty").hint("name at least one table"));
        }
        for item in items {
            patterns.push(Pattern::parse(item)?);
        }
    }
    patterns.sort();
    patterns.dedup();
    Ok(patterns)
}

fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let mut quoted = false;
    let at_separator = |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    };
    text.split(at_separator).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tables(list: &str) -> Result<Selection> {
        Selection::parse(&[list.to_owned()], &[])
    }

    #[test]
    fn reads_back_any_printed_name() {
        let odd = TableName::new("Sales, \"EU\"", "a.b*");
        let selection = tables(&format!(" {odd} , orders,")).unwrap();
        assert!(selection.includes([&odd]));
        assert!(selection.includes([&TableName::new("shop", "orders")]));
        assert!(!selection.includes([&TableName::new("shop", "Orders")]));
    }

    #[test]
    fn partitions_follow_their_parent() {
        let (leaf, parent) = (TableName::new("s", "p1"), TableName::new("s", "p"));
        assert!(tables("p").unwrap().includes([&leaf, &parent]));
        let without = Selection::parse(&["s.*".into()], &["p".into()]).unwrap();
        assert!(!without.includes([&leaf, &parent]));
    }

    #[test]
    fn refuses_empty_and_malformed_lists() {
        for list in ["", " , ", "a.b.c", "\"open", "ord*", "a."] {
            assert!(tables(list).is_err(), "{list}");
        }
    }

    #[test]
    fn explains_unknown_and_ambiguous_names() {
        let known = [TableName::new("a", "t"), TableName::new("b", "t"), TableName::new("a", "U")];
        let hints: Vec<_> =
            tables("t,u,a.t").unwrap().mistakes(&known).into_iter().flat_map(|e| e.hint).collect();
        assert_eq!(hints, ["name one of a.t, b.t", "did you mean a.\"U\"?"]);
    }
}
