//! The events of a dump, with their checksums verified.

use std::borrow::Cow;

use bytes::Buf;

use super::compression::inflate_event;
use super::gtid::{Gtid, GtidSet, Origin, read_tag};
use super::input::{Input, little_endian};
use super::rows::{Operation, Rows};
use super::table_map::TableMap;
use crate::Malformed;

pub(super) const HEADER_BYTES: usize = 19;
const CHECKSUM_BYTES: usize = 4;
const FORMAT_DESCRIPTION: u8 = 15;
/// Set in the header of an event that a reader may pass over if it does not know it.
const IGNORABLE: u64 = 0x80;
const MARIADB_STANDALONE: u64 = 1;
const MARIADB_PREPARED_XA: u64 = 64;

#[derive(Debug)]
pub enum Event<'a> {
    Open(Opening),
    /// A transaction without a GTID.
    Anonymous,
    Query {
        database: &'a [u8],
        sql: Cow<'a, [u8]>,
    },
    /// `LOAD DATA`, logged as a statement.
    Load {
        database: &'a [u8],
        sql: &'a [u8],
    },
    TableMap(TableMap<'a>),
    Rows(Rows<'a>),
    Commit,
    XaPrepare {
        commits: bool,
    },
    /// The rest of a transaction, for [`Payload`](super::Payload).
    Compressed(&'a [u8]),
    /// The next events come from this file.
    Rotate {
        file: &'a [u8],
    },
    /// All that MySQL had executed when it began the current file.
    Executed(GtidSet),
    /// The server has changed data without logging it.
    Incident,
    /// Changes no row.
    Annotation,
    Unknown {
        code: u8,
    },
}

/// The start of a transaction.
#[derive(Debug)]
pub struct Opening {
    pub gtid: Gtid,
    /// Whether it goes on until a commit. If not, it is one statement, which may be `BEGIN`.
    pub has_begun: bool,
    pub is_xa: bool,
    pub committed_at_micros: i64,
    /// Where this event ends in its file.
    pub offset: u32,
}

/// The default reads events without checksums, until one of them announces checksums.
#[derive(Debug, Default)]
pub struct EventParser {
    has_checksums: bool,
}

impl EventParser {
    pub fn parse<'a>(&mut self, event: &'a [u8]) -> Result<Event<'a>, Malformed> {
        let mut body = event;
        let (seconds, code) = (body.little(4)?, body.try_get_u8()?);
        let (writer, length) = (body.try_get_u32_le()?, body.little(4)?);
        let (offset, flags) = (body.try_get_u32_le()?, body.little(2)?);
        if length != event.len() as u64 {
            return Err(Malformed);
        }
        if code == FORMAT_DESCRIPTION {
            self.has_checksums = body.last_chunk::<5>().ok_or(Malformed)?[0] == 1;
            return Ok(Event::Annotation);
        }
        if self.has_checksums {
            let (rest, sum) = body.split_last_chunk::<CHECKSUM_BYTES>().ok_or(Malformed)?;
            if crc32fast::hash(&event[..HEADER_BYTES + rest.len()]) != u32::from_le_bytes(*sum) {
                return Err(Malformed);
            }
            body = rest;
        }
        let open = |origin, number, writer| Opening {
            gtid: Gtid { origin, number, writer },
            has_begun: false,
            is_xa: false,
            committed_at_micros: seconds as i64 * 1_000_000,
            offset,
        };
        let operation = |first: u8| {
            [Operation::Insert, Operation::Update, Operation::Delete][usize::from(code - first)]
        };
        Ok(match code {
            2 => {
                query(body, 0).map(|(database, sql)| Event::Query { database, sql: sql.into() })?
            }
            4 => Event::Rotate { file: body.get(8..).ok_or(Malformed)? },
            16 => Event::Commit,
            18 => query(body, 13).map(|(database, sql)| Event::Load { database, sql })?,
            19 => Event::TableMap(TableMap::parse(body)?),
            23..=25 => Event::Rows(Rows::parse(body, operation(23), false)?),
            26 => Event::Incident,
            30..=32 => Event::Rows(Rows::parse(body, operation(30), true)?),
            33 => {
                body.bytes(1)?;
                let origin = Origin::MySql { server: body.try_get_u128()?, tag: String::new() };
                let mut opening = open(origin, body.little(8)?, 0);
                if let Some(micros) = body.get(17..24) {
                    opening.committed_at_micros = (little_endian(micros) & !(1 << 55)) as i64;
                }
                Event::Open(opening)
            }
            34 => Event::Anonymous,
            35 => Event::Executed(GtidSet::decode(body)?),
            38 => Event::XaPrepare { commits: body.try_get_u8()? != 0 },
            39 => Event::Rows(Rows::parse(body, Operation::Update, true)?.partial()),
            40 => Event::Compressed(body),
            42 => tagged(body).map(|(origin, number)| Event::Open(open(origin, number, 0)))?,
            162 => {
                let (number, domain) = (body.little(8)?, body.try_get_u32_le()?);
                let flags = body.little(1)?;
                Event::Open(Opening {
                    has_begun: flags & MARIADB_STANDALONE == 0,
                    is_xa: flags & MARIADB_PREPARED_XA != 0,
                    ..open(Origin::MariaDb { domain }, number, writer)
                })
            }
            165 => {
                let (database, sql) = query(body, 0)?;
                Event::Query { database, sql: inflate_event(sql)?.into() }
            }
            166..=168 => Event::Rows(Rows::parse(body, operation(166), false)?.compressed()),
            169..=171 => Event::Rows(Rows::parse(body, operation(169), true)?.compressed()),
            // Stops, heartbeats, lists of GTIDs, and the text or context of statements.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 27..=29 | 36 | 37 | 41 | 160 | 161 | 163 | 164 => {
                Event::Annotation
            }
            _ if flags & IGNORABLE != 0 => Event::Annotation,
            code => Event::Unknown { code },
        })
    }
}

/// The default database and the statement.
fn query(mut body: &[u8], extra_bytes: usize) -> Result<(&[u8], &[u8]), Malformed> {
    body.bytes(8)?;
    let database_bytes = body.little(1)? as usize;
    body.bytes(2)?;
    let settings_bytes = body.little(2)? as usize;
    body.bytes(extra_bytes + settings_bytes)?;
    let database = body.bytes(database_bytes)?;
    body.bytes(1)?;
    Ok((database, body))
}

/// A GTID with a tag comes as numbered fields: flags, server, number, tag, and more.
fn tagged(mut body: &[u8]) -> Result<(Origin, u64), Malformed> {
    let field = |body: &mut &[u8], id| if body.unary()? == id { Ok(()) } else { Err(Malformed) };
    for _version_size_and_last_required_field in 0..3 {
        body.unary()?;
    }
    field(&mut body, 0)?;
    body.unary()?;
    field(&mut body, 1)?;
    let mut server = 0;
    for _ in 0..16 {
        server = server << 8 | u128::from(body.unary()?);
    }
    field(&mut body, 2)?;
    // The lowest bit is the sign.
    let number = body.unary()? >> 1;
    field(&mut body, 3)?;
    Ok((Origin::MySql { server, tag: read_tag(&mut body)? }, number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(code: u8, body: &[u8]) -> Vec<u8> {
        let mut event = [&[0; HEADER_BYTES], body].concat();
        (event[4], event[9]) = (code, (event.len() + CHECKSUM_BYTES) as u8);
        event.extend(crc32fast::hash(&event).to_le_bytes());
        event
    }

    #[test]
    fn damage_and_unknown_events_are_reported() {
        let mut parser = EventParser::default();
        parser.parse(&event(FORMAT_DESCRIPTION, &[1])).unwrap();
        assert!(matches!(parser.parse(&event(200, &[])), Ok(Event::Unknown { code: 200 })));
        let mut commit = event(16, &[7; 8]);
        assert!(matches!(parser.parse(&commit), Ok(Event::Commit)));
        commit[HEADER_BYTES] ^= 1;
        assert!(parser.parse(&commit).is_err());
    }
}
