//! How one table's rows appear in the log, and the triggers that put them there.
//!
//! An entry says what a row was *before* a statement could touch it: its values, or that it was
//! absent. What the row became is in its next entry, or else in the table. So an entry too many is
//! harmless, and nothing depends on whether the statement goes on to replace, skip or fail.

use segue_core::Error;

use crate::catalog::{Attribute, BINARY, Object, Relation, Term, Unique};
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::sql::{join, quote_ident};
use crate::{lexer, triggers};

pub const KIND: &str = "log";
/// The log's index covers so many slots, which hold the identity and nothing else.
pub const INDEXED_SLOTS: usize = 3;
/// A natural join of more columns would be too deep an expression.
const MOST_JOINED_COLUMNS: usize = 500;
const ROW: &str = "_segue_row";

pub struct Layout {
    pub relation: Relation,
    /// What tells rows apart: the key, or else the rowid.
    pub identity: Vec<Term>,
}

pub fn slot(number: usize) -> String {
    format!("c{number}")
}

/// Marks the entries which say that changes to `table` may be missing before them.
pub fn break_tag(table: &str) -> i64 {
    (xxhash_rust::xxh3::xxh3_64(table.as_bytes()) >> 17) as i64
}

fn rowid_term(relation: &Relation) -> Option<Term> {
    relation.rowid.map(|sql| Term { column: None, sql: sql.into(), collation: BINARY.into() })
}

impl Layout {
    pub fn new(relation: Relation) -> Outcome<Self> {
        let key = relation.key().map(|key| key.terms.clone());
        let identity = key.or_else(|| Some(vec![rowid_term(&relation)?])).ok_or_else(|| {
            let name = relation.table_name();
            Error::failed(format!("{name} has no key, and its columns hide its rowid"))
                .hint("rename its column rowid")
        })?;
        Ok(Self { relation, identity })
    }

    /// Marks this table's entries. Those that were written for other columns have another.
    pub fn tag(&self) -> i64 {
        let identity = self.identity.iter().map(|term| &*term.sql);
        let columns = self.relation.attributes.iter().map(|attribute| &*attribute.name);
        break_tag(&join([&*self.relation.name].into_iter().chain(identity).chain(columns), "\0"))
    }

    /// The identity's slots come first, and then one for each column.
    pub fn first_value_slot(&self) -> usize {
        self.identity.len().max(INDEXED_SLOTS)
    }

    pub fn slots(&self) -> usize {
        self.first_value_slot() + self.relation.attributes.len()
    }

    /// The name by which our statements refer to the table. A partial index may use its own.
    fn alias(&self) -> String {
        let name = &self.relation.name;
        let hides_a_row = ["new", "old"].iter().any(|row| name.eq_ignore_ascii_case(row));
        quote_ident(if hides_a_row { ROW } else { name })
    }

    pub fn source(&self) -> String {
        format!("{} AS {}", quote_ident(&self.relation.name), self.alias())
    }

    pub fn qualified(&self, sql: &str) -> String {
        format!("{}.{sql}", self.alias())
    }

    /// Whether the row has the identity that `value` spells for each term and its place.
    pub fn has_identity(&self, value: impl Fn(usize, &Term) -> String) -> String {
        let test = |(place, term): (usize, &Term)| {
            let test = format!("{} IS {} COLLATE", self.qualified(&term.sql), value(place, term));
            match term.collation.eq_ignore_ascii_case(BINARY) {
                true => format!("{test} {BINARY}"),
                false => format!("{test} {} AND {test} {BINARY}", quote_ident(&term.collation)),
            }
        };
        join(self.identity.iter().enumerate().map(test), " AND ")
    }

    pub fn triggers(&self, helpers: &Helpers) -> [Object; 4] {
        let is_old = self.has_identity(|_, term| format!("OLD.{}", term.sql));
        let rowid = rowid_term(&self.relation).filter(|_| !self.relation.is_keyed_by_rowid);
        let rowid = rowid.map(|term| Unique { primary: false, terms: vec![term], condition: None });
        // `REPLACE` deletes the rows that are in the way, and fires no trigger for them.
        let in_the_way = |also: &str| {
            let uniques = self.relation.uniques.iter().chain(&rowid);
            join(uniques.map(|it| self.log_rows(helpers, &(self.conflicts(it) + also))), "")
        };
        let is_new = self.has_identity(|_, term| self.new_value(term));
        let is_free = format!("NOT EXISTS (SELECT 1 FROM {} WHERE {is_new})", self.source());
        let update = in_the_way(&format!(" AND NOT ({is_old})"))
            + &self.log_rows(helpers, &is_old)
            + &self.log_absence(helpers, &is_free);
        let bodies = [
            ("BEFORE INSERT", in_the_way("")),
            // Only now is the rowid known.
            ("AFTER INSERT", self.log_absence(helpers, "1")),
            ("BEFORE UPDATE", update),
            ("BEFORE DELETE", self.log_rows(helpers, &is_old)),
        ];
        std::array::from_fn(|number| {
            let (event, body) = (bodies[number].0, format!("BEGIN\n{}END", bodies[number].1));
            triggers::define(helpers, (KIND, number), &self.relation.name, event, &body)
        })
    }

    fn log_rows(&self, helpers: &Helpers, condition: &str) -> String {
        let slots = (0..self.identity.len()).chain(self.first_value_slot()..self.slots());
        let identity = self.identity.iter().map(|term| self.qualified(&term.sql));
        let columns = || self.relation.attributes.iter().map(|it| quote_ident(&it.name));
        // With these to fall back on, our triggers do not keep a column from being dropped.
        let stand_ins = join(columns().map(|column| format!("NULL AS {column}")), ", ");
        let fallback = match self.relation.attributes.len() <= MOST_JOINED_COLUMNS {
            true => format!(" NATURAL LEFT JOIN (SELECT {stand_ins} WHERE 0)"),
            false => String::new(),
        };
        format!(
            "INSERT INTO {} (tag, present, {}) SELECT {}, 1, {} FROM {}{fallback} WHERE {condition};\n",
            helpers.log,
            join(slots.map(slot), ", "),
            self.tag(),
            join(identity.chain(columns()), ", "),
            self.source()
        )
    }

    fn log_absence(&self, helpers: &Helpers, condition: &str) -> String {
        format!(
            "INSERT INTO {} (tag, present, {}) SELECT {}, 0, {} WHERE {condition};\n",
            helpers.log,
            join((0..self.identity.len()).map(slot), ", "),
            self.tag(),
            join(self.identity.iter().map(|term| self.new_value(term)), ", ")
        )
    }

    /// Whether the row has the new row's values in `unique`.
    fn conflicts(&self, unique: &Unique) -> String {
        let test = |term: &Term| {
            let stored =
                if term.is_expression() { term.sql.clone() } else { self.qualified(&term.sql) };
            format!("{stored} = {} COLLATE {}", self.new_value(term), quote_ident(&term.collation))
        };
        let condition = unique.condition.iter().map(|condition| format!("({condition})"));
        join(unique.terms.iter().map(test).chain(condition), " AND ")
    }

    /// The value that `term` will have in the new row.
    fn new_value(&self, term: &Term) -> String {
        let attribute = term.column.as_ref().and_then(|name| self.relation.attribute(name));
        match attribute {
            Some(attribute) if attribute.generated.is_none() => self.new_column(attribute),
            None if !term.is_expression() => format!("NEW.{}", term.sql),
            _ => {
                let inputs = self.inputs(&term.sql).into_iter();
                let inputs = inputs
                    .map(|it| format!("{} AS {}", self.new_column(it), quote_ident(&it.name)));
                format!(
                    "(SELECT {} FROM (SELECT {}))",
                    term.sql,
                    join(inputs.chain(["0".into()]), ", ")
                )
            }
        }
    }

    /// `REPLACE` puts the default in the place of a NULL that is not allowed.
    fn new_column(&self, attribute: &Attribute) -> String {
        let value = format!("NEW.{}", quote_ident(&attribute.name));
        let is_literal = |sql: &&String| sql.starts_with(|c: char| "'-+.0123456789".contains(c));
        let is_rowid = self.relation.is_keyed_by_rowid
            && self.relation.key_columns().any(|key| key == attribute.name);
        match attribute.default.as_ref().filter(is_literal) {
            Some(default) if attribute.not_null && !is_rowid => {
                format!("coalesce({value}, {default})")
            }
            _ => value,
        }
    }

    /// The columns that `sql` depends on. Of a new row, SQLite works out only those that are named.
    fn inputs(&self, sql: &str) -> Vec<&Attribute> {
        let (mut inputs, mut unread) = (Vec::<&Attribute>::new(), vec![sql]);
        while let Some(sql) = unread.pop() {
            for name in lexer::tokens(sql).iter().map(lexer::Token::name) {
                let is_named = |it: &&Attribute| it.name.eq_ignore_ascii_case(&name);
                if let Some(input) = self.relation.attributes.iter().find(is_named)
                    && !inputs.iter().any(is_named)
                {
                    inputs.push(input);
                    unread.extend(input.generated.as_deref());
                }
            }
        }
        inputs
    }
}
