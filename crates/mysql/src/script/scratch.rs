//! Temporary tables, in which values have the types and collations of their real columns.

use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::Attribute;
use crate::helpers::PREFIX;
use crate::sql::{join, quote_ident};

/// The key of every scratch and staging table.
pub const ROW_NUMBER: &str = "_segue_row";

/// Lasts as long as the connection, and is empty between uses. Creating it commits nothing.
pub struct Scratch {
    pub name: String,
    pub create: String,
}

impl Scratch {
    pub fn new(definitions: &str) -> Self {
        let name = format!("{PREFIX}scratch{:x}", xxh3_64(definitions.as_bytes()));
        let create = format!(
            "CREATE TEMPORARY TABLE IF NOT EXISTS {name} ({}) ENGINE = InnoDB",
            numbered(definitions)
        );
        Self { name, create }
    }
}

/// Adds a primary key, without which a server may refuse a table.
pub fn numbered(definitions: &str) -> String {
    format!("{ROW_NUMBER} BIGINT AUTO_INCREMENT PRIMARY KEY, {definitions}")
}

/// The columns with no constraint or default.
pub fn column_definitions(columns: &[&Attribute]) -> String {
    let define = |it: &&Attribute| format!("{} {} NULL", quote_ident(&it.name), it.definition());
    join(columns.iter().map(define), ", ")
}
