//! Rows whose target has more cells than their source, because fields are lifted into columns.

use segue_core::{Cell, Error, Result, Role, Row};

use super::Translation;
use crate::carrier::{SOURCE, Scratch, TARGET};

impl Translation {
    pub(super) fn lifts_fields(&self) -> bool {
        self.tables[SOURCE].columns.len() < self.carriers.len()
    }

    /// One cell for each carrier, from a row of the source's.
    pub(crate) fn widened<'a>(&self, row: Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let holders = self.carriers.iter().filter_map(|carrier| carrier.lifted_from);
        row.cells().chain(holders.filter_map(move |place| row.cells().nth(place)))
    }

    pub(super) fn widened_rows<'a>(&self, rows: Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        rows.split(self.tables[SOURCE].columns.len()).flat_map(|row| self.widened(row))
    }

    /// Only the document goes back. A column that says something else would be a lost write.
    pub(super) fn carry_back_narrowed(&self, rows: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        let width = self.tables[SOURCE].columns.len();
        let (mut scratch, mut forms) = (Scratch::default(), [Vec::new(), Vec::new()]);
        for row in rows.split(self.carriers.len()) {
            let start = out.len();
            self.carry_cells(Role::Target, row, row.cells().take(width), out)?;
            let cells = self.widened(Row(&out[start..])).zip(row.cells());
            for (place, (holder, own)) in cells.enumerate().skip(width) {
                for (side, cell) in [(SOURCE, holder), (TARGET, own)] {
                    forms[side].clear();
                    self.carriers[place].compare(side, cell, &mut scratch, &mut forms[side]);
                }
                if forms[SOURCE] != forms[TARGET] {
                    return Err(self.disagreement(row, place, &forms));
                }
            }
        }
        Ok(())
    }

    fn disagreement(&self, row: Row<'_>, place: usize, forms: &[Vec<u8>; 2]) -> Error {
        let column = &self.names[place];
        let [field, own] = forms.each_ref().map(|form| match Row(form).cells().next() {
            Some(Cell::Value([0xff, ..])) => "another type".to_owned(),
            _ => Row(form).describe([""])[1..].to_owned(),
        });
        Error::failed(format!(
            "cannot carry {}, row {}, column {column}\n  it is {own}, but the document has {field}",
            self.tables[TARGET].name,
            self.describe_key(Row(&self.key_of(row))),
        ))
        .hint(format!("only the document goes back, so give {column} and its field the same value"))
    }
}
