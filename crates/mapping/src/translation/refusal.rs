//! What users are told about a value that cannot be carried.

use segue_core::{Cell, Column, Error, Role, Row, Unfit};

use super::Translation;
use crate::carrier::{SOURCE, Scratch};

impl Translation {
    /// Computed columns have their names only on the target.
    pub fn describe_key(&self, key: Row<'_>) -> String {
        let name = |place: &usize| match self.tables[SOURCE].columns.get(*place) {
            Some(Column { name, expression: None, .. }) => name.as_str(),
            _ => &self.names[*place],
        };
        key.describe(self.identity.iter().map(name))
    }

    pub(crate) fn refusal(
        &self,
        from: Role,
        key: Row<'_>,
        place: usize,
        cell: Cell<'_>,
        Unfit(why): Unfit,
    ) -> Error {
        let (table, column, carrier) =
            (self.table(from), &self.names[place], &self.carriers[place]);
        let (mut key, mut cell, mut is_readable) = (key, cell, true);
        // BSON means nothing to a reader, so its plain form is shown.
        let (mut plain_key, mut scratch) = (Vec::new(), Scratch::default());
        if from == Role::Source && carrier.is_of_documents {
            for (cell, place) in key.cells().zip(&self.identity) {
                self.carriers[*place].compare(SOURCE, cell, &mut scratch, &mut plain_key);
            }
            let plain = carrier.plain(SOURCE, cell, &mut scratch);
            (key, is_readable, cell) =
                (Row(&plain_key), plain.is_ok(), plain.unwrap_or(Cell::Null));
        }
        let shown = Row(&Row::pack([cell])).describe([""]);
        let cause = match is_readable {
            true => format!("'{}' {why} on the {}", shown[1..].trim_matches('\''), from.other()),
            false => format!("the document {why}"),
        };
        let key = self.describe_key(key);
        let error = Error::failed(format!(
            "cannot carry {}, row {key}, column {column}\n  {cause}",
            table.name
        ));
        let value = if let Cell::Value(value) = cell { value } else { &[] };
        error.hint(match from {
            Role::Source if !is_readable && carrier.lifted_from.is_none() => {
                "fix the document".to_owned()
            }
            Role::Source => {
                format!("fix the row, or add to the spec: {}", carrier.remedy(value, column))
            }
            Role::Target if carrier.is_of_documents => "fix the row".to_owned(),
            Role::Target => "fix the row, or widen the column on the source".to_owned(),
        })
    }
}
