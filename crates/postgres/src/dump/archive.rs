//! The table of contents of `pg_dump`'s custom format, as `pg_backup_archiver.c` writes it.

use segue_core::{Error, Result};

const OLDEST_MINOR: u8 = 14;
const NEWEST_MINOR: u8 = 16;
const SECTION_POST_DATA: i64 = 4;

#[derive(Debug, Default)]
pub struct Entry {
    pub id: i64,
    pub tag: String,
    pub kind: String,
    pub after_rows: bool,
    pub sql: String,
    pub drop: String,
    pub schema: Option<String>,
    /// Empty for the database's default, and `None` for an object without storage.
    pub tablespace: Option<String>,
    pub access_method: Option<String>,
    pub owner: Option<String>,
    pub dependencies: Vec<i64>,
}

struct Reader<'a> {
    rest: &'a [u8],
    minor: u8,
    integer_bytes: usize,
    offset_bytes: usize,
}

pub fn read(archive: &[u8]) -> Result<Vec<Entry>> {
    let &[b'P', b'G', b'D', b'M', b'P', major, minor, _, integer, offset, _, ref rest @ ..] =
        archive
    else {
        return Err(damaged());
    };
    if major != 1 || !(OLDEST_MINOR..=NEWEST_MINOR).contains(&minor) {
        return Err(Error::failed(format!(
            "pg_dump wrote archive version {major}.{minor}, and Segue reads 1.{OLDEST_MINOR} to \
             1.{NEWEST_MINOR}"
        ))
        .hint("set SEGUE_PG_DUMP to a pg_dump of PostgreSQL 13 to 18, or upgrade Segue"));
    }
    let mut reader =
        Reader { rest, minor, integer_bytes: integer.into(), offset_bytes: offset.into() };
    reader.skip_header()?;
    (0..reader.integer()?).map(|_| reader.entry()).collect()
}

fn damaged() -> Error {
    Error::failed("pg_dump's output is not a whole archive")
}

impl<'a> Reader<'a> {
    fn skip_header(&mut self) -> Result<()> {
        let compression_bytes = if self.minor >= 15 { 1 } else { 1 + self.integer_bytes };
        let creation_time_bytes = 7 * (1 + self.integer_bytes);
        self.take(compression_bytes + creation_time_bytes)?;
        // The database's name, and the versions of the server and of pg_dump.
        (0..3).try_for_each(|_| self.bytes().map(drop))
    }

    fn entry(&mut self) -> Result<Entry> {
        let id = self.integer()?;
        let _has_data = self.integer()?;
        let (_catalog, _oid) = (self.bytes()?, self.bytes()?);
        let tag = self.text()?.unwrap_or_default();
        let kind = self.text()?.unwrap_or_default();
        let after_rows = self.integer()? == SECTION_POST_DATA;
        let sql = self.text().map_err(|error| error.context(format!("{kind} {tag}")))?;
        let drop = self.text()?.unwrap_or_default();
        let _copy_statement = self.bytes()?;
        let schema = self.text()?.filter(|schema| !schema.is_empty());
        let (tablespace, access_method) = (self.text()?, self.text()?);
        if self.minor >= 16 {
            let _relation_kind = self.integer()?;
        }
        let owner = self.text()?.filter(|owner| !owner.is_empty());
        let _with_oids = self.bytes()?;
        let mut dependencies = Vec::new();
        while let Some(dependency) = self.text()? {
            dependencies.push(dependency.parse().map_err(|_| damaged())?);
        }
        let _data_offset = self.take(1 + self.offset_bytes)?;
        Ok(Entry {
            id,
            tag,
            kind,
            after_rows,
            sql: sql.unwrap_or_default(),
            drop,
            schema,
            tablespace,
            access_method,
            owner,
            dependencies,
        })
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(damaged)
    }

    /// A sign byte, then the magnitude with its lowest byte first.
    fn integer(&mut self) -> Result<i64> {
        let negative = self.take(1)? != [0];
        let bytes = self.take(self.integer_bytes)?.iter().rev();
        let magnitude = bytes.fold(0, |sum: i64, &byte| sum << 8 | i64::from(byte));
        Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
    }

    fn bytes(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.integer()?).ok().map(|length| self.take(length)).transpose()
    }

    fn text(&mut self) -> Result<Option<String>> {
        let decode = |bytes: &[u8]| {
            String::from_utf8(bytes.to_vec()).map_err(|_| {
                Error::failed("a name or definition is not valid UTF-8")
                    .hint("rewrite it in ASCII or UTF-8; only rows may hold other bytes")
            })
        };
        self.bytes()?.map(decode).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_newer_and_cut_archives() {
        let newer = read(b"PGDMP\x01\x11\x00\x04\x08\x01").unwrap_err();
        assert!(newer.message.contains("version 1.17"), "{newer}");
        assert_eq!(read(b"PGDMP\x01\x10\x00\x04\x08\x01\x00").unwrap_err(), damaged());
        assert_eq!(read(b"usage").unwrap_err(), damaged());
    }
}
