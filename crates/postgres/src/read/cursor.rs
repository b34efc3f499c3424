//! Reading in the order of one column.

use async_trait::async_trait;
use segue_core::{Cursor, Error, PACKED, Part, Result, Rows, Span, Table, no_cursor, nth_or_last};

use super::{View, give_way};
use crate::catalog::{Attribute, relation};
use crate::dialect::select_list;
use crate::error::Classify;
use crate::sql::{qualified, quote_ident, quote_literal};

/// The type has no operator to sort by.
const UNDEFINED_FUNCTION: &str = "42883";

pub struct ByColumn<'a> {
    view: &'a View,
    table: &'a Table,
    column: &'a Attribute,
}

impl<'a> ByColumn<'a> {
    pub(super) fn new(view: &'a View, table: &'a Table, name: &str) -> Result<Self> {
        let column = relation(table).attributes.iter().find(|column| column.name == name);
        Ok(Self { view, table, column: column.ok_or_else(|| no_cursor(table, name))? })
    }

    fn compare(&self, symbol: &str, bound: &[u8]) -> Result<String> {
        let Self { column, table, .. } = self;
        let bound = str::from_utf8(bound).map_err(|_| {
            Error::failed(format!("a value of {} in {} is not UTF-8", column.name, table.name))
                .hint("follow another column")
        })?;
        let value = column.parse(&quote_literal(bound));
        Ok(format!("{} {} {value}", column.of_table(), column.operator(symbol)))
    }

    fn beyond(&self, after: Option<&[u8]>) -> Result<String> {
        match after {
            Some(after) => self.compare(">", after),
            None => Ok(format!("{} IS DISTINCT FROM NULL", self.column.of_table())),
        }
    }
}

#[async_trait]
impl Cursor for ByColumn<'_> {
    async fn missing_index(&self) -> Result<Option<String>> {
        let Self { view, table, column } = self;
        let (name, mut session) = (qualified(&table.name), view.database.session().await?);
        let trial = format!("SELECT FROM ONLY {name} t ORDER BY {} LIMIT 0", column.of_table());
        match session.batch(&trial).await {
            Err(error) if error.code() == Some(UNDEFINED_FUNCTION) => {
                return Err(no_cursor(table, &column.name));
            }
            outcomes => outcomes.classify(session.role())?,
        };
        let mut indexes = relation(table).indexes.iter();
        let is_served = indexes.any(|it| it.plain && it.columns.first() == Some(&column.name));
        let create =
            format!("CREATE INDEX CONCURRENTLY ON {name} ({});", quote_ident(&column.name));
        Ok((!is_served).then_some(create))
    }

    async fn step(&self, after: Option<&[u8]>, nth: Option<u64>) -> Result<Option<Vec<u8>>> {
        let Self { view, table, column } = self;
        let sql = format!(
            "SELECT {} FROM ONLY {} t WHERE {} ORDER BY {} {}; COMMIT",
            column.printed(),
            qualified(&table.name),
            self.beyond(after)?,
            column.of_table(),
            nth_or_last(nth),
        );
        let mut session = view.begin(table, &Part::Whole).await?;
        let _watch = give_way(&view.database, &session);
        let found = session.run(&sql).await?.remove(0).rows;
        Ok(found.first().and_then(|row| row.bytes(0)).map(<[u8]>::to_vec))
    }

    async fn rows(&self, span: &Span) -> Result<Box<dyn Rows>> {
        let Self { view, table, column } = self;
        let order = column.of_table();
        let in_span = match span {
            // `IS NULL` would also hold for a composite value whose fields are null.
            Span::Unset => format!("{order} IS NOT DISTINCT FROM NULL"),
            Span::Values { after, through } => {
                format!("{} AND {}", self.beyond(after.as_deref())?, self.compare("<=", through)?)
            }
        };
        let (columns, name) = (select_list(table), qualified(&table.name));
        let filter = table.filter.as_deref().unwrap_or("true");
        let query = format!(
            "(SELECT {columns} FROM ONLY {name} t WHERE {in_span} AND ({filter}\n) ORDER BY {order})"
        );
        view.copy_out(table, &Part::Whole, &query, PACKED).await
    }
}
