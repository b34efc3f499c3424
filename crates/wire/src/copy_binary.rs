//! PostgreSQL's binary COPY format.

use bytes::Buf;

use crate::Malformed;

/// The signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: i16 = -1;

/// The values in whole rows of one column that is never null.
pub fn single_column(
    mut rows: &[u8],
    mut has_header: bool,
) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    let mut next = move || {
        if std::mem::take(&mut has_header) {
            rows = rows.strip_prefix(HEADER).ok_or(Malformed)?;
        }
        if rows.is_empty() || rows.try_get_i16()? == TRAILER {
            return Ok(None);
        }
        let length = rows.try_get_u32()? as usize;
        rows.split_off(..length).map(Some).ok_or(Malformed)
    };
    std::iter::from_fn(move || next().transpose())
}
