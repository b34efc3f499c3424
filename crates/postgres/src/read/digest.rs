//! Queries that hash rows inside the server.
//!
//! A type's own hash ignores what its equality ignores (`1.0` and `1.00`, `0` and `-0`, letter
//! case under some collations), so each column is hashed in a form that tells all values apart.
//! Each hash seeds the next, which ties a value to its row.

use segue_core::{Buckets, Part, Table};

use crate::catalog::{Attribute, relation};
use crate::keys::{condition, key_columns};
use crate::sql::{join, qualified, quote_ident};

/// Bounds the depth of an expression.
const COLUMNS_PER_CHAIN: usize = 50;
const SHOWN_CHARACTERS: usize = 81;

pub struct Hashes<'a> {
    table: &'a Table,
    rows: String,
    text_is_utf8: bool,
}

impl<'a> Hashes<'a> {
    pub fn new(table: &'a Table, part: &Part, server_encoding: Option<&str>) -> Self {
        let rows =
            format!("FROM ONLY {} t WHERE {}", qualified(&table.name), condition(table, part));
        Self { table, rows, text_is_utf8: matches!(server_encoding, Some("UTF8" | "SQL_ASCII")) }
    }

    /// Yields bucket, count and sum.
    pub fn bucket_sums(&self, buckets: Buckets) -> String {
        let (row, rows) = (self.row(buckets.seed), &self.rows);
        if buckets.count == 1 {
            return format!("SELECT 0, count(*), coalesce(sum({row}), 0) {rows}");
        }
        format!("SELECT {}, count(*), sum({row}) {rows} GROUP BY 1", self.bucket(buckets))
    }

    /// Yields a row's hash, then its key.
    pub fn of_rows(&self, buckets: Buckets, wanted: &[u32]) -> String {
        let mut fields = vec![self.row(buckets.seed)];
        for name in self.table.identity_columns() {
            let value = relation(self.table).attribute(name).printed();
            let keyed = self.table.is_keyed();
            fields.push(if keyed { value } else { format!("left({value}, {SHOWN_CHARACTERS})") });
        }
        let (fields, bucket) = (fields.join(", "), self.bucket(buckets));
        let wanted = join(wanted.iter().map(u32::to_string), ",");
        format!("SELECT {fields} {} AND {bucket} = ANY ('{{{wanted}}}'::int8[])", self.rows)
    }

    /// Yields the digests of a row's columns, separated by commas, then its key.
    pub fn of_columns(&self) -> String {
        let digest = |column: &Attribute| {
            format!("left(encode(sha256(textsend({})), 'hex'), 32)", column.printed())
        };
        let digests = join(self.columns().into_iter().map(digest), ", ");
        let key = join(key_columns(self.table).into_iter().map(Attribute::printed), ", ");
        format!("SELECT array_to_string(ARRAY[{digests}], ',', ''), {key} {}", self.rows)
    }

    fn columns(&self) -> Vec<&'a Attribute> {
        self.table
            .columns
            .iter()
            .map(|column| relation(self.table).attribute(&column.name))
            .collect()
    }

    fn row(&self, seed: i64) -> String {
        self.hash_all(&self.columns(), seed)
    }

    fn bucket(&self, buckets: Buckets) -> String {
        let columns = if self.table.is_keyed() { key_columns(self.table) } else { self.columns() };
        format!("({} & {})", self.hash_all(&columns, !buckets.seed), buckets.count - 1)
    }

    fn hash_all(&self, columns: &[&Attribute], seed: i64) -> String {
        if columns.is_empty() {
            return "0::int8".to_owned();
        }
        let chains = columns.chunks(COLUMNS_PER_CHAIN).zip(0..).map(|(chain, index)| {
            let start = format!("'{}'::int8", seed.wrapping_add(index));
            chain.iter().fold(start, |seed, column| self.hash(column, seed))
        });
        format!("({})", join(chains, " # "))
    }

    fn hash(&self, column: &Attribute, mut seed: String) -> String {
        let name = format!("t.{}", quote_ident(&column.name));
        if !column.not_null {
            seed = format!("{seed} # num_nulls({name})");
        }
        let or = |value: String, blank: &str| {
            if column.not_null { value } else { format!("coalesce({value}, {blank})") }
        };
        let value = column.of_table();
        // No seeded hash of bytea can be called on every version, but that of an array can.
        let bytes = |value: String| format!("hash_array_extended(ARRAY[{value}], {seed})");
        let sent = |function: &str| bytes(or(format!("{function}({value})"), "''"));
        let text = |function: &str, value: String| {
            if self.text_is_utf8 {
                format!("{function}({value} COLLATE \"C\", {seed})")
            } else {
                // An array of one element hashes to 31 more than that element.
                format!("({} - 31)", bytes(format!("convert_to({value}::text, 'UTF8')")))
            }
        };
        match column.base_type.as_str() {
            "boolean" | "smallint" | "integer" => {
                format!("hashint4extended({}, {seed})", or(format!("{value}::int4"), "0"))
            }
            "bigint" => {
                // This hash folds the two halves into one, so the high half goes in again.
                let value = or(value, "0");
                format!("hashint8extended({value}, hashint8extended({value} >> 32, {seed}))")
            }
            "uuid" => {
                let value = or(value, "'00000000-0000-0000-0000-000000000000'");
                format!("uuid_hash_extended({value}, {seed})")
            }
            "text" | "character varying" => text("hashtextextended", or(value, "''")),
            // Padding carries no information when the width is fixed.
            "bpchar" if column.type_modifier >= 0 => text("hashbpcharextended", or(value, "''")),
            "bytea" => bytes(or(value, "''")),
            "real" => sent("float4send"),
            "double precision" => sent("float8send"),
            "numeric" => sent("numeric_send"),
            "date" => sent("date_send"),
            "timestamp without time zone" => sent("timestamp_send"),
            "timestamp with time zone" => sent("timestamptz_send"),
            _ => text("hashtextextended", format!("concat({name})")),
        }
    }
}
