//! The objects of a database, with the statements that create them.

use segue_core::{Definition, Definitions, Error, Result, TableName};
use segue_mysqlclient::Outcome;
use xxhash_rust::xxh3::xxh3_64;

use crate::MySql;
use crate::helpers::is_helper;
use crate::lexer::{split_after, tokens};
use crate::programs::{Context, Event, Trigger, events, triggers};
use crate::session::Session;
use crate::sql::{join, quote_ident, table_name};

const LISTING: &str = "
    SELECT IF(table_type IN ('VIEW', 'SEQUENCE'), table_type, 'TABLE'), table_name
    FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'TEMPORARY'
    ORDER BY 2;
    SELECT routine_type, routine_name FROM information_schema.routines
    WHERE routine_schema = DATABASE() ORDER BY 1, 2";
const STATEMENTS_PER_REQUEST: usize = 200;

/// A table, view, sequence or routine, as `SHOW CREATE` prints it.
#[derive(Debug, Clone)]
pub struct Object {
    /// `TABLE`, `VIEW`, `SEQUENCE`, `FUNCTION`, `PROCEDURE`, `PACKAGE` or `PACKAGE BODY`.
    pub kind: String,
    pub name: String,
    /// Empty if the account may not see it.
    pub create: String,
    /// `None` for tables and sequences.
    pub context: Option<Context>,
}

/// Without helper objects, and without the guards that Segue has added.
#[derive(Debug, Clone, Default)]
pub struct Objects {
    /// Tables, views and sequences by name, and then routines.
    pub plain: Vec<Object>,
    /// In the order in which they fire.
    pub triggers: Vec<Trigger>,
    pub events: Vec<Event>,
}

impl MySql {
    /// Whether an object that belongs to no table moves along. Views can also be listed by name.
    pub(crate) fn selects_loose_objects(&self) -> bool {
        !self.selection.lists_tables()
    }

    pub(crate) fn selects(&self, table: &str) -> bool {
        !is_helper(table) && self.selection.includes([&table_name(table)])
    }

    /// The selected objects.
    pub(crate) async fn objects(&self) -> Result<Objects> {
        let mut session = self.session().await?;
        let listing = session.run(LISTING).await?;
        let relations = listing[0].rows.iter().filter(|row| self.selects(row.text(1)));
        let routines = listing[1].rows.iter().filter(|_| self.selects_loose_objects());
        let names: Vec<_> =
            relations.chain(routines).map(|row| (row.text(0), row.text(1))).collect();
        let shown = show_create(&mut session, &names).await?;
        let object = |((kind, name), (create, context)): ((&str, &str), _)| Object {
            kind: kind.to_owned(),
            name: name.to_owned(),
            create,
            context,
        };
        let plain = names.into_iter().zip(shown).map(object).collect();
        let triggers = triggers(&mut session, |table| self.selects(table)).await?;
        let events =
            if self.selects_loose_objects() { events(&mut session).await? } else { Vec::new() };
        Ok(Objects { plain, triggers, events })
    }
}

/// The statement and context of each pair of a kind and a name.
pub async fn show_create(
    session: &mut Session,
    objects: &[(&str, &str)],
) -> Result<Vec<(String, Option<Context>)>> {
    let mut shown = Vec::new();
    for objects in objects.chunks(STATEMENTS_PER_REQUEST) {
        let show =
            |(kind, name): &(&str, &str)| format!("SHOW CREATE {kind} {}", quote_ident(name));
        match session.batch(join(objects.iter().map(show), ";")).await {
            Ok(outcomes) => shown.extend(outcomes.iter().map(statement_and_context)),
            // No such table, routine, trigger or event.
            Err(error) if matches!(error.code(), Some(1146 | 1305 | 1360 | 1539)) => {
                let role = session.role();
                return Err(Error::transient(format!("the schema on the {role} is changing")));
            }
            Err(error) => return Err(crate::error::classify(&error, session.role())),
        }
    }
    Ok(shown)
}

fn statement_and_context(outcome: &Outcome) -> (String, Option<Context>) {
    let Some(row) = outcome.rows.first() else { return (String::new(), None) };
    let text = |name| outcome.column(name).map(|column| row.text(column).to_owned());
    let statement = 1 + ["sql_mode", "time_zone"].into_iter().filter_map(text).count();
    let context = text("character_set_client").map(|charset| Context {
        sql_mode: text("sql_mode"),
        time_zone: text("time_zone"),
        charset,
        collation: text("collation_connection").unwrap_or_default(),
    });
    (row.text(statement).to_owned(), context)
}

impl Objects {
    /// `database` is left out of the digests, as are definers and counters.
    pub fn definitions(&self, database: &str) -> Definitions {
        let own_name = format!("{}.", quote_ident(database));
        let entry = |kind: &str, name: &str, text: &str, table: Option<&str>| {
            let digest = xxh3_64(text.replace(&own_name, "").as_bytes());
            (
                format!("{kind} {}", table_name(name)),
                Definition { digest, table: table.map(table_name) },
            )
        };
        let plain = self.plain.iter().map(|Object { kind, name, create, .. }| {
            if kind == "TABLE" {
                return entry(kind, name, &canonical_table(create), Some(name));
            }
            entry(kind, name, &without_definer(create), None)
        });
        let triggers = self.triggers.iter().map(|it| {
            let text = format!("{} {} {} {}", it.timing, it.event, it.table, it.body);
            entry("TRIGGER", &it.name, &text, Some(&it.table))
        });
        let events = self.events.iter().map(|it| {
            entry("EVENT", &it.name, &format!("{} {}", without_definer(&it.head), it.body), None)
        });
        plain.chain(triggers).chain(events).collect()
    }

    pub fn relation_names(&self) -> impl Iterator<Item = TableName> {
        let is_relation = |it: &&Object| matches!(it.kind.as_str(), "TABLE" | "VIEW" | "SEQUENCE");
        self.plain.iter().filter(is_relation).map(|object| table_name(&object.name))
    }
}

fn without_definer(create: &str) -> String {
    let Some((head, rest)) = split_after(create, &["DEFINER", "="]) else {
        return create.to_owned();
    };
    format!("{head}{}", rest.split_once(' ').map_or("", |(_, rest)| rest))
}

/// The server prints some clauses only if they were once spelled out, and keys in the order in
/// which they were added.
fn canonical_table(create: &str) -> String {
    let options = create.rfind("\n)").map_or("", |end| &create[end..]);
    let default_collation = split_after(options, &["COLLATE", "="]);
    let default_collation = default_collation.and_then(|(_, rest)| tokens(rest).next());
    let line = |line: &str| {
        let words: Vec<_> = tokens(line.trim_end_matches(',')).map(|token| token.text).collect();
        let (mut kept, mut rest) = (Vec::new(), &words[..]);
        loop {
            rest = match rest {
                ["AUTO_INCREMENT", "=", _, rest @ ..] => rest,
                ["CHARACTER", "SET", _, "COLLATE", ..] => &rest[3..],
                ["COLLATE", name, rest @ ..] if default_collation.is_some_and(|it| it.is(name)) => {
                    rest
                }
                [word, rest @ ..] => {
                    kept.push(*word);
                    rest
                }
                [] => return kept.join(" "),
            };
        }
    };
    let (columns, mut rest): (Vec<_>, Vec<_>) =
        create.lines().map(line).partition(|line| line.starts_with('`'));
    rest.sort();
    [columns, rest].concat().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_and_its_copy_are_defined_alike() {
        let table = |column: &str, keys: &str, counter: &str| {
            canonical_table(&format!(
                "CREATE TABLE `t` (\n  `a` char(3){column} NOT NULL,\n{keys}\n) ENGINE=InnoDB{counter} COLLATE=latin1_bin"
            ))
        };
        let original = table("", "  KEY `x` (`a`),\n  KEY `y` (`a`)", " AUTO_INCREMENT=7");
        let keys = "  KEY `y` (`a`),\n  KEY `x` (`a`)";
        assert_eq!(original, table(" CHARACTER SET latin1 COLLATE latin1_bin", keys, ""));
        assert_ne!(original, table(" COLLATE latin1_german1_ci", keys, ""));
    }
}
