//! What a logged statement means for rows. Whatever is not known to be harmless counts as harmful.

use super::words::{Word, Words};

/// A table's name. Without a database, it is in the statement's default one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub database: Option<String>,
    pub table: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    XaStart,
    /// With the transaction's id, which the server always spells the same.
    XaEnd(Vec<u8>),
    XaCommit(Vec<u8>),
    XaRollback(Vec<u8>),
    Truncate(Name),
    /// May change the columns or rows of these tables, and logs no rows.
    Redefine(Vec<Name>),
    DropDatabase(String),
    /// May change rows of any table, through triggers and functions if not directly.
    Write,
    Harmless,
}

const HARMLESS_VERBS: &str = "ANALYZE OPTIMIZE FLUSH GRANT REVOKE SET INSTALL UNINSTALL RELEASE";
const OTHER_OBJECTS: &str = "INDEX TRIGGER VIEW PROCEDURE FUNCTION EVENT USER ROLE SERVER SEQUENCE \
    PACKAGE TABLESPACE LOGFILE INSTANCE SPATIAL RESOURCE LIBRARY TEMPORARY DEFINER";
const INDEXES: &str = "INDEX KEY UNIQUE FULLTEXT SPATIAL CHECK";
const HARMLESS_CLAUSES: &str = "ALGORITHM LOCK COMMENT AUTO_INCREMENT ENABLE DISABLE FORCE ALTER \
    ROW_FORMAT KEY_BLOCK_SIZE STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES \
    ANALYZE OPTIMIZE REBUILD REORGANIZE COALESCE";

impl Statement {
    pub fn parse(sql: &[u8]) -> Self {
        match sql {
            b"BEGIN" => return Self::Begin,
            b"COMMIT" => return Self::Commit,
            _ => {}
        }
        let words = &mut Words::new(sql);
        // MariaDB's `SET STATEMENT setting = value FOR statement`.
        if words.clone().take_all("SET STATEMENT") {
            words.find(|word| word.is("FOR"));
        }
        Self::read(words).unwrap_or(Self::Write)
    }

    fn read(words: &mut Words<'_>) -> Option<Self> {
        let Some(verb) = words.next() else { return Some(Self::Harmless) };
        Some(match verb {
            _ if verb.is(HARMLESS_VERBS) => Self::Harmless,
            _ if verb.is("SAVEPOINT") => Self::Savepoint(words.next()?.name()?.to_lowercase()),
            _ if verb.is("ROLLBACK") => match words.take_all("TO") {
                true => Self::RollbackTo(words.last()?.name()?.to_lowercase()),
                false => Self::Rollback,
            },
            _ if verb.is("XA") => match words.next()? {
                step if step.is("START") => Self::XaStart,
                step if step.is("END") => Self::XaEnd(words.rest().to_vec()),
                step if step.is("COMMIT") => Self::XaCommit(words.rest().to_vec()),
                step if step.is("ROLLBACK") => Self::XaRollback(words.rest().to_vec()),
                _ => return None,
            },
            _ if verb.is("TRUNCATE") => {
                words.take_all("TABLE");
                Self::Truncate(name(words)?)
            }
            _ if verb.is("CREATE ALTER DROP RENAME REPAIR") => definition(verb, words)?,
            _ => return None,
        })
    }
}

fn definition(verb: Word<'_>, words: &mut Words<'_>) -> Option<Statement> {
    let (mut replaces, mut drops_duplicates) = (false, false);
    let object = words.find(|word| {
        replaces |= word.is("REPLACE");
        drops_duplicates |= word.is("IGNORE");
        word.is("TABLE TABLES DATABASE SCHEMA") || word.is(OTHER_OBJECTS)
    })?;
    let is_conditional = words.take_all("IF NOT EXISTS");
    words.take_all("IF EXISTS");
    if object.is("DATABASE SCHEMA") && (verb.is("DROP") || replaces) {
        return Some(Statement::DropDatabase(words.next()?.name()?));
    }
    if !object.is("TABLE TABLES") || is_conditional {
        return Some(Statement::Harmless);
    }
    let mut names = vec![name(words)?];
    if verb.is("ALTER") && !drops_duplicates && keeps_rows(words.clone()) {
        return Some(Statement::Harmless);
    }
    // Other tables are named in lists, as new names, and in `EXCHANGE PARTITION … WITH TABLE`.
    while let Some(word) = words.next().filter(|_| !verb.is("CREATE")) {
        if word.is("TO TABLE") || (word == Word::Sign(b',') && !verb.is("ALTER")) {
            names.extend(name(&mut words.clone()));
        }
    }
    Some(Statement::Redefine(names))
}

fn name(words: &mut Words<'_>) -> Option<Name> {
    let first = words.next()?.name()?;
    if words.clone().next() != Some(Word::Sign(b'.')) {
        return Some(Name { database: None, table: first });
    }
    Some(Name { database: Some(first), table: words.nth(1)?.name()? })
}

/// Whether the clauses of an `ALTER TABLE` leave columns, rows and cascades as they are.
fn keeps_rows(mut words: Words<'_>) -> bool {
    if words.take_all("WAIT") {
        words.next();
    }
    words.take_all("NOWAIT");
    let mut depth = 0;
    let outside = words.filter(|word| {
        depth += i32::from(*word == Word::Sign(b'(')) - i32::from(*word == Word::Sign(b')'));
        depth == 0 && *word != Word::Sign(b'=')
    });
    let words: Vec<_> = outside.collect();
    words.split(|word| *word == Word::Sign(b',')).all(|clause| match clause {
        [verb, what, ..] if verb.is("ADD") && what.is("CONSTRAINT FOREIGN") => {
            !clause.iter().any(|word| word.is("PRIMARY CASCADE NULL"))
        }
        [verb, what, ..] if verb.is("ADD") => what.is(INDEXES) || what.is("PARTITION"),
        [verb, what, ..] if verb.is("DROP RENAME") => what.is(INDEXES),
        [option, engine] if option.is("ENGINE") => engine.is("InnoDB"),
        [first, rest @ ..] => first.is(HARMLESS_CLAUSES) && !rest.iter().any(|it| it.is("ENGINE")),
        [] => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(sql: &str) -> String {
        let show = |it: &Name| format!("{}.{}", it.database.as_deref().unwrap_or(""), it.table);
        match Statement::parse(sql.as_bytes()) {
            Statement::Redefine(names) => names.iter().map(show).collect::<Vec<_>>().join(" "),
            Statement::Truncate(name) => format!("truncate {}", show(&name)),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn statements_are_told_apart() {
        for (sql, expected) in [
            ("/* why */ alter table `a``b` add index i (x, y), algorithm=inplace", "Harmless"),
            ("ALTER TABLE t AUTO_INCREMENT = 5, COMMENT 'a, drop b'", "Harmless"),
            ("/*!40000 ALTER TABLE t DISABLE KEYS */", "Harmless"),
            ("CREATE DEFINER=`a`@`%` TRIGGER x BEFORE DELETE ON t FOR EACH ROW DO 1", "Harmless"),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", "Harmless"),
            ("ALTER TABLE d.t ADD KEY (a), MODIFY b int AFTER id", "d.t"),
            ("ALTER IGNORE TABLE t ADD UNIQUE (a)", ".t"),
            ("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (a) ON DELETE SET NULL", ".t"),
            ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE e.u", ".t e.u"),
            ("SET STATEMENT lock_wait_timeout=1 FOR ALTER TABLE t DROP PARTITION p", ".t"),
            ("RENAME TABLE a TO b, \"c\" TO d.a", ".a .b .c d.a"),
            ("-- why\nTRUNCATE d . `t`", "truncate d.t"),
            ("ROLLBACK TO `One`", "RollbackTo(\"one\")"),
            ("SELECT `d`.`f`()", "Write"),
        ] {
            assert_eq!(effect(sql), expected, "{sql}");
        }
    }
}
