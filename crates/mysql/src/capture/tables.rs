//! Tells what row events and statements do to the followed tables.

use foldhash::HashMap;
use segue_core::Event;
use segue_wire::Malformed;
use segue_wire::binlog::{Name, Operation, Rows, Stored, TableMap};

use super::cascade::{Cascades, is_for_cascades};
use super::followed::{Buffers, Followed, Logged};
use super::naming::Naming;
use super::output::Output;
use super::repeats::Repeats;

/// A server numbers a table anew each time it opens it.
const MOST_MAPS: usize = 4096;

/// What the last table map with some id said.
struct Mapped {
    database: Vec<u8>,
    table: Vec<u8>,
    description: Vec<u8>,
    content: Content,
}

enum Content {
    Followed {
        index: usize,
        stored: Vec<Stored>,
    },
    /// A followed table that had other columns at the time.
    Reshaped {
        index: usize,
    },
    CascadeNotes(Vec<Stored>),
    /// Another workflow's, which can come between ours and their parent's row.
    ForeignNotes,
    Other,
}

pub struct Tables {
    pub naming: Naming,
    followed: Vec<Followed>,
    maps: HashMap<u64, Mapped>,
    pub cascades: Cascades,
    buffers: Buffers,
}

impl Tables {
    pub fn new(naming: Naming, followed: Vec<Followed>, cascades: Cascades) -> Self {
        Self { naming, followed, maps: HashMap::default(), cascades, buffers: Buffers::default() }
    }

    pub fn map(&mut self, map: &TableMap<'_>) -> Result<(), Malformed> {
        let is_same = |known: &Mapped| {
            (&known.table[..], &known.database[..], &known.description[..])
                == (map.table, map.database, map.description)
        };
        if self.maps.get(&map.id).is_some_and(is_same) {
            return Ok(());
        }
        let name = String::from_utf8_lossy(map.table);
        let is_notes = self.naming.is_ours(map.database) && is_for_cascades(&name);
        let content = match self.find(map.database, map.table) {
            Some(index) => match map.columns() {
                Ok(stored) if self.followed[index].fits(&stored) => {
                    Content::Followed { index, stored }
                }
                _ => Content::Reshaped { index },
            },
            None if is_notes && self.cascades.owns(&name) => Content::CascadeNotes(map.columns()?),
            None if is_notes => Content::ForeignNotes,
            None => Content::Other,
        };
        let (database, table) = (map.database.to_vec(), map.table.to_vec());
        let description = map.description.to_vec();
        self.maps.insert(map.id, Mapped { database, table, description, content });
        Ok(())
    }

    fn find(&self, database: &[u8], table: &[u8]) -> Option<usize> {
        let is_it = |followed: &Followed| self.naming.same(&followed.name, table);
        self.naming.is_ours(database).then(|| self.followed.iter().position(is_it))?
    }

    fn named(&self, name: &Name, default_database: &[u8]) -> Option<&Followed> {
        self.followed.iter().find(|table| self.naming.names(name, default_database, &table.name))
    }

    pub fn rows(&mut self, rows: &Rows<'_>, out: &mut Output) -> Result<(), Malformed> {
        let Self { followed, cascades, buffers, .. } = self;
        // A server ends some statements with an event of no table.
        let Some(mapped) = self.maps.get(&rows.table_id) else {
            return if rows.is_empty() { Ok(()) } else { Err(Malformed) };
        };
        if !matches!(mapped.content, Content::CascadeNotes(_) | Content::ForeignNotes) {
            cascades.conclude(Some((&mapped.table, rows.operation)), followed, buffers, out);
        }
        match &mapped.content {
            Content::Followed { index, stored } => {
                let table = &followed[*index];
                rows.for_each(stored, |old, new| {
                    let cells = Logged { columns: &table.columns, stored, old, new };
                    table.change(rows.operation, &cells, buffers, out);
                })?;
            }
            Content::Reshaped { index } => followed[*index].doubt(out, "it had other columns"),
            Content::CascadeNotes(stored) if rows.operation == Operation::Insert => {
                rows.for_each(stored, |_, new| cascades.read(new, followed, buffers, out))?;
            }
            Content::CascadeNotes(_) | Content::ForeignNotes | Content::Other => {}
        }
        if rows.ends_statement {
            cascades.conclude(None, followed, buffers, out);
            buffers.repeats = Repeats::default();
        }
        Ok(())
    }

    pub fn truncate(&self, name: &Name, default_database: &[u8], out: &mut Output) {
        if let Some(table) = self.named(name, default_database) {
            out.push(table.id, Event::Truncate { table: table.id });
        }
    }

    pub fn redefine(&self, name: &Name, default_database: &[u8], out: &mut Output) {
        if let Some(table) = self.named(name, default_database) {
            table.doubt(out, "a statement has redefined it");
        }
    }

    pub fn doubt_all(&self, out: &mut Output, reason: &str) {
        self.followed.iter().for_each(|table| table.doubt(out, reason));
    }

    pub fn end_transaction(&mut self, out: &mut Output) {
        self.cascades.conclude(None, &self.followed, &mut self.buffers, out);
        if self.maps.len() > MOST_MAPS {
            self.maps.clear();
        }
    }

    /// Gives back the memory that a large row took.
    pub fn shrink(&mut self) {
        self.buffers.rows = Default::default();
    }
}
