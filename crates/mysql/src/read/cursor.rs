//! Reading in the order of one column.

use async_trait::async_trait;
use segue_core::{Cell, Cursor, Result, Row, Rows, Span, Table, no_cursor, nth_or_last};

use super::seats::{Seat, Seats};
use super::{Reading, cell_of, select_rows};
use crate::MySql;
use crate::catalog::{Attribute, Class, Index, details};
use crate::script::Script;
use crate::sql::{qualified, quote_ident};

pub struct ByColumn<'a> {
    db: &'a MySql,
    /// Those of a snapshot, if the reads are to share one.
    seats: Option<&'a Seats>,
    table: &'a Table,
    column: &'a Attribute,
    /// Qualified, since `ORDER BY` prefers what the select list calls by the same name.
    value: String,
}

impl<'a> ByColumn<'a> {
    pub fn new(
        db: &'a MySql,
        seats: Option<&'a Seats>,
        table: &'a Table,
        name: &str,
    ) -> Result<Self> {
        // These sort in one way and compare in another, if at all.
        let unordered = [Class::Enum, Class::Set, Class::Json, Class::Spatial];
        let column = details(table).attribute(name).filter(|it| !unordered.contains(&it.class));
        let column = column.ok_or_else(|| no_cursor(table, name))?;
        let value = format!("{}.{}", qualified(&table.name), quote_ident(name));
        Ok(Self { db, seats, table, column, value })
    }

    async fn seat(&self) -> Result<Seat> {
        match self.seats {
            Some(seats) => seats.take().await,
            None => self.db.session().await.map(Seat::alone),
        }
    }

    fn beyond(&self, script: &mut Script, after: Option<&[u8]>) {
        match after {
            Some(after) => script.compare(self.column, &self.value, ">", after),
            None => script.push(&self.value).push(" IS NOT NULL"),
        };
    }
}

#[async_trait]
impl Cursor for ByColumn<'_> {
    async fn missing_index(&self) -> Result<Option<String>> {
        let serves = |index: &Index| {
            let first = &index.parts[0];
            index.method == "BTREE"
                && first.column.as_ref() == Some(&self.column.name)
                && first.prefix_length.is_none()
        };
        let (table, column) = (qualified(&self.table.name), quote_ident(&self.column.name));
        let is_served = details(self.table).indexes.iter().any(serves);
        Ok((!is_served).then(|| format!("ALTER TABLE {table} ADD INDEX ({column});")))
    }

    async fn step(&self, after: Option<&[u8]>, nth: Option<u64>) -> Result<Option<Vec<u8>>> {
        let Self { db, table, column, value, .. } = self;
        let mut seat = self.seat().await?;
        let mut script = Script::new(seat.session());
        let (cell, name) = (cell_of(column, value), qualified(&table.name));
        script.begin(&format!("SELECT {cell} FROM {name} WHERE "));
        self.beyond(&mut script, after);
        script.push(&format!(" ORDER BY {value} {}", nth_or_last(nth)));
        let mut found = Reading::start(db, seat, table, [script].into(), vec![column.class]);
        let mut reached = None;
        while let Some(chunk) = found.next().await? {
            if let Some(Cell::Value(value)) = Row(&chunk.bytes).cells().next() {
                reached = Some(value.to_vec());
            }
        }
        Ok(reached)
    }

    async fn rows(&self, span: &Span) -> Result<Box<dyn Rows>> {
        let Self { db, table, column, value, .. } = self;
        let mut seat = self.seat().await?;
        let (head, classes) = select_rows(table);
        let mut script = Script::new(seat.session());
        script.begin(&head);
        match span {
            // `IS NULL` also holds for a zero date.
            Span::Unset => script.push(value).push(" <=> NULL"),
            Span::Values { after, through } => {
                self.beyond(&mut script, after.as_deref());
                script.push(" AND ").compare(column, value, "<=", through);
                script.push(" ORDER BY ").push(value)
            }
        };
        Ok(Reading::start(db, seat, table, [script].into(), classes))
    }
}
