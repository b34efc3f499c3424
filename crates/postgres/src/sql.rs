//! Names and values as SQL text.

pub use segue_core::join;
use segue_core::{Error, PACKED, Position, Result, Table, TableName};
pub use segue_pgclient::{quote_ident, quote_literal};

pub fn qualified(name: &TableName) -> String {
    format!("{}.{}", quote_ident(&name.schema), quote_ident(&name.name))
}

pub fn column_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    join(names.into_iter().map(quote_ident), ", ")
}

/// An array's text form, to pass as a parameter or to quote as a literal.
pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |item: &str| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
    format!("{{{}}}", join(items.into_iter().map(|item| quote(item.as_ref())), ","))
}

pub fn parse_position(text: &str) -> Result<Position> {
    let half = |digits| u64::from_str_radix(digits, 16).ok();
    (text.split_once('/').and_then(|(high, low)| Some(Position(half(high)? << 32 | half(low)?))))
        .ok_or_else(|| Error::failed(format!("'{text}' is not a log position")))
}

/// A statement that takes back whatever default privileges granted on a new helper relation.
pub fn make_private(relation: &str) -> String {
    format!(
        "DO $$ DECLARE grantee text; BEGIN
           FOR grantee IN SELECT DISTINCT coalesce(nullif(a.grantee::regrole::text, '-'), 'PUBLIC')
             FROM pg_class c, aclexplode(c.relacl) a
             WHERE c.oid = '{relation}'::regclass AND a.grantee <> c.relowner
           LOOP EXECUTE 'REVOKE ALL ON {relation} FROM ' || grantee; END LOOP;
         END $$"
    )
}

/// The column list of a `COPY`, which may not be written if it is empty.
pub fn copy_columns(table: &Table) -> String {
    let columns = column_list(table.written_columns());
    if columns.is_empty() { columns } else { format!("({columns})") }
}

/// The format in which `COPY` carries rows of `format`.
pub fn copy_format(format: &str) -> &str {
    if format == PACKED { "text" } else { format }
}
