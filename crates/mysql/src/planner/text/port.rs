//! Carries definitions between MySQL and MariaDB, which have drifted apart.

use std::collections::{BTreeMap, BTreeSet};

use super::edit::{Edit, closing, edited, tokens};
use crate::lexer::Token;

/// Modes that only MariaDB has, and that change nothing about rows.
const HARMLESS_MODES: [&str; 4] =
    ["NO_AUTO_CREATE_USER", "NO_KEY_OPTIONS", "NO_TABLE_OPTIONS", "NO_FIELD_OPTIONS"];

/// What can follow a column's default.
const AFTER_DEFAULT: [&str; 6] =
    ["ON", "COMMENT", "CHECK", "INVISIBLE", "AUTO_INCREMENT", "WITHOUT"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crossing {
    SameFamily,
    ToMySql,
    ToMariaDb,
}

pub struct Port {
    pub crossing: Crossing,
    /// The source's collations that the target lacks, each with its nearest one there.
    substitutes: BTreeMap<String, String>,
}

impl Port {
    pub fn new(crossing: Crossing, source: &BTreeSet<String>, target: &BTreeSet<String>) -> Self {
        let substitute = |name: &String| {
            let nearest = candidates(name).into_iter().find(|it| target.contains(it))?;
            Some((name.clone(), nearest))
        };
        Self { crossing, substitutes: source.difference(target).filter_map(substitute).collect() }
    }

    pub fn collation<'a>(&'a self, name: &'a str) -> &'a str {
        self.substitutes.get(name).map_or(name, String::as_str)
    }

    /// The collations in `sql` that [`Self::collations`] replaces.
    pub fn substituted(&self, sql: &str) -> Vec<String> {
        let names = tokens(sql, "").into_iter().filter(|it| self.substitutes.contains_key(it.text));
        names.map(|token| token.text.to_owned()).collect()
    }

    pub fn collations(&self, sql: &str, sql_mode: &str) -> String {
        let substitute =
            |token: &Token<'_>| Some(Edit::replace(token, self.substitutes.get(token.text)?));
        edited(sql, tokens(sql, sql_mode).iter().filter_map(substitute).collect())
    }

    pub fn sql_mode(&self, sql_mode: &str) -> String {
        let known =
            |mode: &&str| self.crossing != Crossing::ToMySql || !HARMLESS_MODES.contains(mode);
        sql_mode.split(',').filter(known).collect::<Vec<_>>().join(",")
    }

    /// A column, index or constraint of a table, or its options.
    pub fn clause(&self, clause: &str) -> String {
        let clause = self.collations(clause, "");
        match self.crossing {
            Crossing::SameFamily => clause,
            Crossing::ToMySql => edited(&clause, for_mysql(&tokens(&clause, ""))),
            Crossing::ToMariaDb => edited(&clause, for_mariadb(&clause)),
        }
    }
}

/// Collations of the same character set that ignore the same differences, the nearest first.
fn candidates(collation: &str) -> Vec<String> {
    let charset = collation.split('_').next().unwrap_or_default();
    let ends = |suffix| collation.ends_with(suffix);
    let tails: &[&str] = match () {
        () if ends("_bin") => &["0900_bin", "nopad_bin", "bin"],
        () if ends("_as_cs") => &["0900_as_cs", "uca1400_nopad_as_cs"],
        () if ends("_as_ci") => &["0900_as_ci", "uca1400_nopad_as_ci"],
        // MariaDB's pad with spaces unless they say otherwise, and MySQL's newest never do.
        () if ends("uca1400_ai_ci") => &["unicode_520_ci"],
        () if ends("_ci") => {
            &["0900_ai_ci", "uca1400_nopad_ai_ci", "unicode_520_nopad_ci", "general_ci"]
        }
        () => &[],
    };
    tails.iter().map(|tail| format!("{charset}_{tail}")).collect()
}

fn for_mysql(tokens: &[Token<'_>]) -> Vec<Edit> {
    match tokens {
        // These names need only be unique in their table, but in MySQL in the whole database.
        [first, name, ..] if first.is("CONSTRAINT") && name.text.starts_with("`CONSTRAINT_") => {
            vec![Edit::replace(name, "")]
        }
        [first, ..] if first.is_backquoted() => enclose_default(tokens).unwrap_or_default(),
        [.., last] if last.is("IGNORED") => vec![Edit::replace(last, "INVISIBLE")],
        _ => Vec::new(),
    }
}

/// MySQL wants parentheses around an expression, and around any default of a TEXT or a BLOB.
fn enclose_default(column: &[Token<'_>]) -> Option<Vec<Edit>> {
    let first = column.iter().position(|token| token.is("DEFAULT"))? + 1;
    let mut end = first;
    while column.get(end).is_some_and(|token| !AFTER_DEFAULT.iter().any(|word| token.is(word))) {
        end = if column[end].is("(") { closing(column, end)? } else { end } + 1;
    }
    let value = &column[first..end];
    let has_type = |suffix| column[1].text.ends_with(suffix);
    let is_call = value.iter().any(|token| token.is("(") || token.is_backquoted());
    let is_now =
        value.first()?.is("current_timestamp") && closing(value, 1) == Some(value.len() - 1);
    let is_plain = value[0].is("NULL")
        || (is_now && (has_type("timestamp") || has_type("datetime")))
        || !(is_call || has_type("text") || has_type("blob"));
    let edits = vec![Edit::insert(value[0].start, "("), Edit::insert(value.last()?.end(), ")")];
    (!is_plain).then_some(edits)
}

/// MariaDB skips what is marked for MySQL 8. Unmarked, it is either understood or refused.
fn for_mariadb(clause: &str) -> Vec<Edit> {
    let tokens = tokens(clause, "");
    let is_index = tokens.first().is_some_and(|first| !first.is_backquoted());
    let mut edits = Vec::new();
    for pair in tokens.windows(2) {
        let [version, word] = pair else { continue };
        if clause[..version.start].ends_with("/*!") && version.text.starts_with(['8', '9']) {
            edits.push(Edit::replace(version, ""));
            edits
                .extend((is_index && word.is("INVISIBLE")).then(|| Edit::replace(word, "IGNORED")));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mariadbs_defaults_and_collations_become_mysqls() {
        let [source, target] =
            ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"].map(|it| [it.into()].into());
        let port = Port::new(Crossing::ToMySql, &source, &target);
        for (from, to) in [
            (
                "`a` text COLLATE utf8mb4_nopad_bin DEFAULT 'x'",
                "`a` text COLLATE utf8mb4_0900_bin DEFAULT ('x')",
            ),
            ("`a` date DEFAULT curdate() COMMENT 'c'", "`a` date DEFAULT (curdate()) COMMENT 'c'"),
        ] {
            assert_eq!(port.clause(from), to);
        }
        for same in
            ["`a` int DEFAULT -1", "`a` datetime(3) DEFAULT current_timestamp(3) ON UPDATE x"]
        {
            assert_eq!(port.clause(same), same);
        }
    }
}
