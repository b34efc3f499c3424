//! Row events, and the images in them.

use std::borrow::Cow;

use super::compression::inflate_event;
use super::input::Input;
use super::table_map::Stored;
use crate::Malformed;

const ENDS_STATEMENT: u64 = 1;
const PARTIAL_JSON: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field<'a> {
    /// The server logs reduced images, and has left this column out.
    Absent,
    Null,
    Value(&'a [u8]),
    /// Edits to the JSON document of the old image.
    Edits(&'a [u8]),
}

/// A field for each column of the table, or none where an operation has no such image.
pub type Image<'a> = Vec<Field<'a>>;

#[derive(Debug)]
pub struct Rows<'a> {
    pub table_id: u64,
    pub operation: Operation,
    pub ends_statement: bool,
    width: usize,
    /// Bitmaps of the columns that old and new images have.
    present: [&'a [u8]; 2],
    images: &'a [u8],
    is_compressed: bool,
    is_partial: bool,
}

#[inline]
fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

impl<'a> Rows<'a> {
    pub(super) fn parse(
        mut body: &'a [u8],
        operation: Operation,
        has_extra: bool,
    ) -> Result<Self, Malformed> {
        let (table_id, flags) = (body.little(6)?, body.little(2)?);
        if has_extra {
            let length = body.little(2)? as usize;
            body.bytes(length.checked_sub(2).ok_or(Malformed)?)?;
        }
        let width = body.packed()?;
        let first = body.bytes(width.div_ceil(8))?;
        let second = if operation == Operation::Update { body.bytes(first.len())? } else { first };
        Ok(Self {
            table_id,
            operation,
            ends_statement: flags & ENDS_STATEMENT != 0,
            width,
            present: [first, second],
            images: body,
            is_compressed: false,
            is_partial: false,
        })
    }

    pub(super) fn compressed(self) -> Self {
        Self { is_compressed: true, ..self }
    }

    pub(super) fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }

    /// Calls `visit` with the old and the new image of each row.
    pub fn for_each(
        &self,
        columns: &[Stored],
        mut visit: impl FnMut(&Image<'_>, &Image<'_>),
    ) -> Result<(), Malformed> {
        if columns.len() != self.width {
            return Err(Malformed);
        }
        let images: Cow<'_, [u8]> = if self.is_compressed {
            inflate_event(self.images)?.into()
        } else {
            self.images.into()
        };
        let (mut rest, mut old, mut new) = (&*images, Image::new(), Image::new());
        // An insert of nothing but defaults can have an image of no bytes.
        loop {
            let before = rest.len();
            if self.operation != Operation::Insert {
                read_image(&mut rest, columns, self.present[0], &[], &mut old)?;
            }
            if self.operation != Operation::Delete {
                let mut edited: &[u8] = &[];
                if self.is_partial && rest.packed()? & PARTIAL_JSON != 0 {
                    let documents = columns.iter().filter(|it| matches!(it, Stored::Json { .. }));
                    edited = rest.bytes(documents.count().div_ceil(8))?;
                }
                read_image(&mut rest, columns, self.present[1], edited, &mut new)?;
            }
            visit(&old, &new);
            match rest.len() {
                0 => return Ok(()),
                left if left == before => return Err(Malformed),
                _ => {}
            }
        }
    }
}

/// `edited` has a bit for each JSON column of the table, if it is not empty.
#[inline]
fn read_image<'a>(
    rest: &mut &'a [u8],
    columns: &[Stored],
    present: &[u8],
    edited: &[u8],
    image: &mut Image<'a>,
) -> Result<(), Malformed> {
    let count = (0..columns.len()).filter(|index| bit(present, *index)).count();
    let nulls = rest.bytes(count.div_ceil(8))?;
    let (mut fields, mut documents) = (0, 0);
    image.clear();
    image.reserve(columns.len());
    for (index, column) in columns.iter().enumerate() {
        let is_document = matches!(column, Stored::Json { .. });
        let is_edited = is_document && !edited.is_empty() && bit(edited, documents);
        documents += usize::from(is_document);
        if !bit(present, index) {
            image.push(Field::Absent);
            continue;
        }
        image.push(match bit(nulls, fields) {
            true => Field::Null,
            false if is_edited => Field::Edits(column.take(rest)?),
            false => Field::Value(column.take(rest)?),
        });
        fields += 1;
    }
    Ok(())
}
