use std::fmt::Write;

use bytes::BufMut;

const NULL: i32 = -1;
const UNCHANGED: i32 = -2;
const SHOWN_CHARACTERS: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// The log left the value out because the change did not touch it.
    Unchanged,
    Value(&'a [u8]),
}

impl Cell<'_> {
    /// Appends this cell to a packed row.
    #[inline]
    pub fn write(self, row: &mut Vec<u8>) {
        match self {
            Self::Null => row.put_i32_le(NULL),
            Self::Unchanged => row.put_i32_le(UNCHANGED),
            Self::Value(value) => {
                row.put_i32_le(value.len() as i32);
                row.extend_from_slice(value);
            }
        }
    }

    /// Appends to a packed row the value that `fill` appends.
    #[inline]
    pub fn write_with<E>(
        row: &mut Vec<u8>,
        fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = row.len() + 4;
        row.put_i32_le(0);
        fill(row)?;
        let length = (row.len() - start) as i32;
        row[start - 4..start].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }
}

/// Packed cells, each a length and its bytes. Iterating allocates nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Row<'a>(pub &'a [u8]);

/// The packed cells that identify a row: its key's columns, or all of them if it has no key.
pub type Key = Box<[u8]>;

impl<'a> Row<'a> {
    pub fn pack<'c>(cells: impl IntoIterator<Item = Cell<'c>>) -> Vec<u8> {
        let mut row = Vec::new();
        cells.into_iter().for_each(|cell| cell.write(&mut row));
        row
    }

    #[inline]
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            rest = tail;
            Some(match i32::from_le_bytes(*length) {
                NULL => Cell::Null,
                UNCHANGED => Cell::Unchanged,
                length => Cell::Value(rest.split_off(..length as usize)?),
            })
        })
    }

    /// Cuts the cells of many rows into rows of `width` cells each.
    pub fn split(self, width: usize) -> impl Iterator<Item = Row<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let size = |cell| if let Cell::Value(value) = cell { 4 + value.len() } else { 4 };
            let length = Row(rest).cells().take(width).map(size).sum();
            rest.split_off(..length).filter(|row| !row.is_empty()).map(Row)
        })
    }

    pub fn is_complete(self) -> bool {
        self.cells().all(|cell| cell != Cell::Unchanged)
    }

    /// This row, with what it leaves unchanged taken from an earlier image.
    pub fn over(self, earlier: Row<'_>) -> Vec<u8> {
        let cells = self.cells().zip(earlier.cells());
        Row::pack(cells.map(|(new, old)| if new == Cell::Unchanged { old } else { new }))
    }

    /// For people: `id=4711, region=eu`, with long values cut and control characters escaped.
    pub fn describe<'n>(self, names: impl IntoIterator<Item = &'n str>) -> String {
        let mut text = String::new();
        for (name, cell) in names.into_iter().zip(self.cells()) {
            let _ = write!(text, "{}{name}=", if text.is_empty() { "" } else { ", " });
            let Cell::Value(value) = cell else {
                text.push_str("NULL");
                continue;
            };
            for (index, character) in String::from_utf8_lossy(value).chars().enumerate() {
                if index == SHOWN_CHARACTERS {
                    text.push('…');
                    break;
                } else if character.is_control() {
                    text.extend(character.escape_default());
                } else {
                    text.push(character);
                }
            }
        }
        text
    }
}
