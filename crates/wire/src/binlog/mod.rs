//! The binary log of MySQL and MariaDB: events, row images, and the spelling of their values.

mod compression;
mod decimal;
mod declared;
mod event;
mod gtid;
mod input;
mod json;
mod json_diff;
mod rows;
mod statement;
mod table_map;
mod temporal;
mod value;
mod words;

pub use compression::Payload;
pub use declared::Declared;
pub use event::{Event, EventParser, Opening};
pub use gtid::{Gtid, GtidSet, Origin};
pub use rows::{Field, Image, Operation, Rows};
pub use statement::{Name, Statement};
pub use table_map::{Stored, TableMap};
pub use temporal::write_timestamp;
pub use value::{write_patched_json, write_value};
