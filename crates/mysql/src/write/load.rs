//! Inserts many rows: by LOAD DATA where the server allows it, and otherwise by long INSERTs.

use bytes::Bytes;
use segue_core::{Cell, Error, PACKED, Result, Row, Rows, Table};

use super::change::{Change, SAVEPOINT, TableWriter};
use super::transaction::Transaction;
use crate::catalog::{Attribute, Class};
use crate::error::Classify;
use crate::script::{Script, has_fragile_numbers};
use crate::sql::{join, qualified, quote_ident};

/// One piece is written while the next is read.
const PIECE_BYTES: usize = 2 << 20;
/// For fewer rows, the extra round trip of LOAD DATA does not pay.
const FEWEST_ROWS_TO_LOAD: usize = 100;

pub async fn load(
    transaction: &mut Transaction,
    table: &Table,
    rows: &mut dyn Rows,
) -> Result<u64> {
    if rows.format() != PACKED {
        return Err(Error::failed(format!(
            "MySQL cannot load rows in the format {}",
            rows.format()
        )));
    }
    let mut writer = TableWriter::new(transaction, table);
    let (mut piece, mut count) = (gather(rows).await?, 0);
    while !piece.is_empty() {
        let width = writer.columns.len();
        let split: Vec<_> = piece.iter().flat_map(|chunk| Row(chunk).split(width)).collect();
        count += split.len() as u64;
        // Only the last piece is short, and rows that have ended must not be asked again.
        let is_last = piece.iter().map(Bytes::len).sum::<usize>() < PIECE_BYTES;
        let next = async { if is_last { Ok(Vec::new()) } else { gather(rows).await } };
        piece = tokio::try_join!(writer.insert_all(&split), next)?.1;
    }
    Ok(count)
}

async fn gather(rows: &mut dyn Rows) -> Result<Vec<Bytes>> {
    let (mut piece, mut bytes) = (Vec::new(), 0);
    while bytes < PIECE_BYTES
        && let Some(chunk) = rows.next().await?
    {
        bytes += chunk.bytes.len();
        piece.push(chunk.bytes);
    }
    Ok(piece)
}

impl TableWriter<'_> {
    pub async fn insert_all(&mut self, rows: &[Row<'_>]) -> Result<()> {
        let may_load = self.transaction.session.limits().loads_local_data;
        let (loadable, mut rest): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| may_load && self.is_loadable(**row));
        // What LOAD DATA does not take in full is inserted, which finds the row that is at fault.
        if loadable.len() < FEWEST_ROWS_TO_LOAD || !self.load_data(&loadable).await? {
            rest = rows.to_vec();
        }
        let items: Vec<_> = rest.into_iter().map(|row| (Row::default(), row)).collect();
        self.write(Change::Insert, &items).await
    }

    fn is_loadable(&self, row: Row<'_>) -> bool {
        self.columns.iter().zip(row.cells()).all(|(column, cell)| match cell {
            Cell::Value(text) if column.class == Class::Json => !has_fragile_numbers(text),
            // MariaDB would number the row anew if the statement has assignments.
            Cell::Value(b"0" | b"0e0") => !column.is_auto_increment(),
            _ => true,
        })
    }

    /// Returns false, with nothing written, unless every row arrived without a warning.
    async fn load_data(&mut self, rows: &[Row<'_>]) -> Result<bool> {
        self.transaction.script().begin(&format!("SAVEPOINT {SAVEPOINT}"));
        let mut script = self.transaction.take_script();
        script.begin(&statement(self.table, &self.columns));
        let mut data = Vec::with_capacity(rows.iter().map(|row| row.0.len()).sum());
        rows.iter().for_each(|row| write_line(&mut data, &mut script, &self.columns, *row));
        let session = &mut self.transaction.session;
        let loaded = async {
            let role = session.role();
            script.send_large_values(session).await?;
            session.load_begin(script.text()).await.classify(role)?;
            session.load_write(&data).await.classify(role)?;
            let outcome = session.load_finish().await.classify(role)?;
            let count = outcome.affected;
            script.check_warnings(session, &[outcome]).await?;
            let skipped = || Error::failed(format!("the {role} left rows out"));
            if count == rows.len() as u64 { Ok(()) } else { Err(skipped()) }
        };
        match loaded.await {
            Ok(()) => Ok(true),
            Err(error) if error.is_transient() || !self.undo().await => Err(error),
            Err(_) => Ok(false),
        }
    }
}

/// Fields are bytes, which most columns take as they are. The rest pass through a variable.
fn statement(table: &Table, columns: &[&Attribute]) -> String {
    let (mut fields, mut assignments) = (Vec::new(), Vec::new());
    for (index, column) in columns.iter().enumerate() {
        let (name, variable) = (quote_ident(&column.name), format!("@_segue_field{index}"));
        let is_utf8 = column.charset.as_ref().is_some_and(|charset| charset.starts_with("utf8"));
        let converted = match column.class {
            Class::Bit | Class::Year => format!("CAST({variable} AS UNSIGNED)"),
            Class::Enum | Class::Set | Class::Json | Class::Printed if !is_utf8 => {
                format!("CONVERT({variable} USING utf8mb4)")
            }
            _ => {
                fields.push(name);
                continue;
            }
        };
        fields.push(variable);
        assignments.push(format!("{name} = {converted}"));
    }
    format!(
        "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {} CHARACTER SET binary ({}){}{}",
        qualified(&table.name),
        join(fields, ", "),
        if assignments.is_empty() { "" } else { " SET " },
        join(assignments, ", ")
    )
}

fn write_line(data: &mut Vec<u8>, script: &mut Script, columns: &[&Attribute], row: Row<'_>) {
    for (column, cell) in columns.iter().zip(row.cells()) {
        match cell {
            Cell::Value([]) if column.class == Class::Enum => {
                data.extend_from_slice(script.empty_label(column).as_bytes());
            }
            Cell::Value(mut rest) => {
                while let Some(at) =
                    rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n'))
                {
                    data.extend_from_slice(&rest[..at]);
                    data.extend_from_slice(&[b'\\', rest[at]]);
                    rest = &rest[at + 1..];
                }
                data.extend_from_slice(rest);
            }
            Cell::Null | Cell::Unchanged => data.extend_from_slice(br"\N"),
        }
        data.push(b'\t');
    }
    data.pop();
    data.push(b'\n');
}
