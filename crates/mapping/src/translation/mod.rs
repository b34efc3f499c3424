//! How one table's rows change between the two sides.

mod lifted;
mod refusal;

use segue_core::{Cell, Database, Direction, Engine, Error, Key, Kind, Result, Role, Row, Table};

use crate::carrier::{Carrier, Holder, SOURCE, Scratch, TARGET};
use crate::matching::{match_columns, require_reversible};
use crate::{Mapping, Projection};

/// One side's database, and the table as it lists it.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub database: &'a dyn Database,
    pub table: &'a Table,
}

pub struct Translation {
    /// The source's table as it is read and the target's as it is written, column for column.
    /// After those, the target has a column for each lifted field.
    tables: [Table; 2],
    carriers: Vec<Carrier>,
    /// The columns of a key: those that identify a row, or else all.
    identity: Vec<usize>,
    /// The target's names, for messages.
    names: Vec<String>,
}

impl Translation {
    /// Rows are identified by the key of the side that they leave.
    pub async fn new(
        mapping: &Mapping,
        direction: Direction,
        source: End<'_>,
        target: End<'_>,
    ) -> Result<Self> {
        let mut projection = mapping.project(source.database, source.table).await?;
        if direction == Direction::Reverse {
            require_reversible(mapping, source.table, &projection)?;
        }
        let written = match_columns(&mut projection, direction, source, target.table).await?;
        let width = projection.unlifted().count();
        let Projection { table: read, outputs } = projection;
        let mut tables = [read, Table { columns: written, ..target.table.clone() }];

        let (from, to) = (direction.from() as usize, direction.to() as usize);
        let place = |key: &String| {
            tables[from].columns.iter().position(|column| column.name == *key).ok_or_else(|| {
                Error::failed(format!(
                    "{} is identified by {key}, which the other side does not store",
                    tables[from].name
                ))
            })
        };
        let mut identity = tables[from].key.iter().map(place).collect::<Result<Vec<_>>>()?;
        let key: Vec<_> =
            identity.iter().map(|place| tables[to].columns[*place].name.clone()).collect();
        let own_key = std::mem::replace(&mut tables[to].key, key);
        tables[to].has_other_unique |= !own_key.is_empty() && own_key != tables[to].key;
        if identity.is_empty() {
            identity = (0..outputs.len()).collect();
        }

        let databases = [source.database, target.database];
        let carrier = |place: usize| {
            let columns = [SOURCE, TARGET].map(|side| &tables[side].columns[place]);
            let kinds = [SOURCE, TARGET]
                .map(|side| databases[side].kind(&tables[side], &columns[side].name));
            let holder = |side: usize| Holder {
                codec: databases[side].codec(&tables[side], &columns[side].name, &kinds[1 - side]),
                kind: kinds[side].clone(),
            };
            let rules = outputs[place].rules;
            let is_alike = columns[SOURCE].type_name == columns[TARGET].type_name;
            let passes = !mapping.changes_engine() && is_alike && rules == Default::default();
            let is_nulled = rules.may_give_null() && columns[SOURCE].expression.is_none();
            Carrier {
                holders: (!passes).then(|| [holder(SOURCE), holder(TARGET)]),
                rules,
                null_on_source: is_nulled
                    .then(|| source.database.stand_in_for_null(source.table, &columns[SOURCE].name))
                    .flatten(),
                takes_empty_label: databases.map(|database| database.engine() == Engine::MySql),
                is_of_documents: mapping.flattens_documents(),
                lifted_from: outputs[place].lifted_from,
            }
        };
        let carriers = (0..outputs.len()).map(carrier).collect();
        tables[SOURCE].columns.truncate(width);
        let names = outputs.into_iter().map(|output| output.name).collect();
        Ok(Self { tables, carriers, identity, names })
    }

    /// For values that are only checked, and never written.
    pub(crate) fn toward(table: Table, carriers: Vec<Carrier>, names: Vec<String>) -> Self {
        let place = |key: &&str| table.columns.iter().position(|column| column.name == *key);
        let identity = table.identity_columns().iter().filter_map(place).collect();
        Self { tables: [table.clone(), table], carriers, identity, names }
    }

    pub fn table(&self, role: Role) -> &Table {
        &self.tables[role as usize]
    }

    /// Whether the source's server must work out each row.
    pub fn is_computed(&self) -> bool {
        let read = &self.tables[SOURCE];
        read.filter.is_some() || read.columns.iter().any(|column| column.expression.is_some())
    }

    /// The names by which a difference is reported.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether both sides order rows alike by the first column of the key.
    pub fn has_common_order(&self) -> bool {
        let is_integer = |holder: &Holder| matches!(holder.kind, Kind::Integer { .. } | Kind::Any);
        let first = self.identity.first().map(|place| &self.carriers[*place].holders);
        first.is_some_and(|holders| holders.iter().flatten().all(is_integer))
    }

    /// Appends the other side's cells for the cells of whole rows of the side `from`.
    pub fn carry_rows(&self, from: Role, rows: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        match (self.lifts_fields(), from) {
            (false, _) => self.carry_cells(from, rows, rows.cells(), out),
            (true, Role::Source) => self.carry_cells(from, rows, self.widened_rows(rows), out),
            (true, Role::Target) => self.carry_back_narrowed(rows, out),
        }
    }

    /// `cells` are what the carriers are given of `rows`.
    fn carry_cells<'a>(
        &self,
        from: Role,
        rows: Row<'_>,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut scratch = Scratch::default();
        for (index, (cell, carrier)) in cells.zip(self.carriers.iter().cycle()).enumerate() {
            if let Err(unfit) = carrier.carry(from as usize, cell, &mut scratch, out) {
                let (width, mut rows) =
                    (self.carriers.len(), rows.split(self.table(from).columns.len()));
                let row = rows.nth(index / width).expect("the cell's own row");
                return Err(self.refusal(from, Row(&self.key_of(row)), index % width, cell, unfit));
            }
        }
        Ok(())
    }

    /// Appends the other side's key for a key of the side `from`.
    pub fn carry_key(&self, from: Role, key: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut scratch = Scratch::default();
        for (cell, place) in key.cells().zip(&self.identity) {
            let carried = self.carriers[*place].carry(from as usize, cell, &mut scratch, out);
            carried.map_err(|unfit| self.refusal(from, key, *place, cell, unfit))?;
        }
        Ok(())
    }

    /// Appends whole rows of one side in the form in which they must equal the other's. They have
    /// one cell for each of the [`names`](Self::names).
    pub fn comparable(&self, role: Role, rows: Row<'_>, out: &mut Vec<u8>) {
        let mut scratch = Scratch::default();
        let carriers = self.carriers.iter().cycle();
        let add = |(cell, carrier): (_, &Carrier)| {
            carrier.compare(role as usize, cell, &mut scratch, out);
        };
        match role == Role::Source && self.lifts_fields() {
            true => self.widened_rows(rows).zip(carriers).for_each(add),
            false => rows.cells().zip(carriers).for_each(add),
        }
    }

    /// One side's key for a [`comparable`](Self::comparable) one, unless it can have no such row.
    pub fn own_key(&self, role: Role, comparable: Row<'_>) -> Option<Key> {
        let mut key = Vec::new();
        for (cell, place) in comparable.cells().zip(&self.identity) {
            self.carriers[*place].encode(role as usize, cell, &mut key).ok()?;
        }
        Some(key.into())
    }

    pub fn key_of(&self, row: Row<'_>) -> Vec<u8> {
        Row::pack(self.identity.iter().filter_map(|place| row.cells().nth(*place)))
    }

    pub(crate) fn carriers(&self) -> &[Carrier] {
        &self.carriers
    }
}
