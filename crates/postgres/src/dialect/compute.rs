//! The user's filters and expressions, judged and worked out by the server.

use std::sync::Arc;

use segue_core::{Cell, Column, Error, Result, Row, Table};
use segue_pgclient::Param;
use segue_wire::text_array::TextArray;

use crate::catalog::{Attribute, relation};
use crate::error::Classify;
use crate::session::Session;
use crate::sql::{join, qualified, quote_ident};

/// A view's stored tree names each function that it calls, also through operators and casts. Stable
/// ones of the server's own depend only on the settings that our sessions fix, but for those that
/// read the clock, the session or tables.
const UNSTEADY: &str = r"
    WITH tree AS (SELECT ev_action::text AS text FROM pg_rewrite WHERE ev_class = 'pg_temp.segue'::regclass)
    SELECT p.proname FROM tree, regexp_matches(text, ':(?:funcid|opfuncid|aggfnoid) (\d+)', 'g') id
    JOIN pg_proc p ON p.oid = id[1]::oid
    WHERE p.provolatile = 'v' OR p.proretset OR p.prokind <> 'f'
        OR p.provolatile = 's' AND (p.oid >= 16384 OR p.pronargs = 0
            OR p.proname ~ '^(pg_|has_|current_|txid_|to_reg|age$|query_to|table_to|.*_description$)')
    UNION ALL SELECT 'the session' FROM tree WHERE text ~ 'SQLVALUEFUNCTION'";

const RESULT_TYPES: &str = "
    SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type_name,
        format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1) AS base_type,
        greatest(a.atttypmod, t.typtypmod) AS base_modifier,
        CASE WHEN t.typtype = 'e' THEN ARRAY(
            SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) END AS labels
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = 'pg_temp.segue'::regclass AND a.attnum > 0 ORDER BY a.attnum";

/// Such a literal is read as the time of each statement.
const CLOCK_LITERALS: [&str; 4] = ["'now'", "'today'", "'tomorrow'", "'yesterday'"];

pub async fn describe(
    session: &mut Session,
    table: &Table,
    expressions: &[(String, String)],
    filter: Option<&str>,
) -> Result<Table> {
    let list = join(expressions.iter().map(|(name, sql)| format!("({sql}\n) AS {name}")), ", ");
    let query = format!(
        "SELECT {list} FROM ONLY {} t WHERE ({}\n)",
        qualified(&table.name),
        filter.unwrap_or("true")
    );
    // The extended protocol takes one statement only.
    session.queue("BEGIN", &[]);
    session.queue(&format!("CREATE TEMPORARY VIEW segue AS {query}"), &[]);
    let created = session.sync().await.classify(session.role());
    created.map_err(|error| {
        error.or_hint(
            "use bare column names, and give the user's own types and functions their schema",
        )
    })?;
    let attributes: Vec<Attribute> = session.records(RESULT_TYPES, &[]).await?;
    let mut unsteady = session.value(UNSTEADY, &[]).await?;
    if let Some(literal) =
        CLOCK_LITERALS.iter().find(|literal| query.to_lowercase().contains(**literal))
    {
        // As plain text it would be kept as it is.
        let is_kept = session
            .holds("strpos(lower(pg_get_viewdef('pg_temp.segue')), $1) > 0", &[literal])
            .await?;
        unsteady = unsteady.or((!is_kept).then(|| (*literal).to_owned()));
    }
    session.run("ROLLBACK").await?;
    if let Some(name) = unsteady {
        return Err(Error::failed(format!(
            "{name} does not give one value that depends on the row alone"
        ))
        .hint("write expressions that depend only on the columns of the row"));
    }

    let (mut computed, mut relation) = (table.clone(), relation(table).clone());
    computed.columns.extend(expressions.iter().zip(&attributes).map(|((name, sql), attribute)| {
        Column {
            name: name.clone(),
            type_name: attribute.type_name.clone(),
            generated: false,
            expression: Some(sql.clone()),
        }
    }));
    relation.attributes.extend(attributes);
    Ok(Table { filter: filter.map(str::to_owned), details: Arc::new(relation), ..computed })
}

/// The values to read from the table that a query calls `t`.
pub fn select_list(table: &Table) -> String {
    let value = |column: &Column| match &column.expression {
        Some(expression) => format!("({expression}\n)"),
        None => quote_ident(&column.name),
    };
    join(table.columns.iter().filter(|column| !column.generated).map(value), ", ")
}

pub async fn evaluate(
    session: &mut Session,
    table: &Table,
    computed: &Table,
    rows: &[Row<'_>],
) -> Result<Vec<Option<Vec<u8>>>> {
    let written: Vec<_> =
        table.written_columns().map(|name| relation(table).attribute(name)).collect();
    let mut arrays: Vec<_> = written.iter().map(|_| TextArray::new(rows.len())).collect();
    for row in rows {
        for (cell, array) in row.cells().zip(&mut arrays) {
            array.push(if let Cell::Value(value) = cell { Some(value) } else { None });
        }
    }
    let typed = |attribute: &Attribute, value: &str| {
        let collation = attribute.own_collation.iter().map(|name| format!(" COLLATE {name}"));
        let (kind, name) = (&attribute.type_name, quote_ident(&attribute.name));
        format!("({value})::{kind}{} AS {name}", join(collation, ""))
    };
    let stored = written.iter().enumerate().map(|(index, attribute)| {
        typed(attribute, &format!("unnest(${}::text[])::{}", index + 1, attribute.text_type))
    });
    let generated = relation(table)
        .attributes
        .iter()
        .filter_map(|it| Some(format!(", {}", typed(it, it.generation.as_ref()?))));
    let sql = format!(
        "SELECT _segue_place, {} FROM (
           SELECT *{} FROM (SELECT generate_series(0, cardinality($1::text[]) - 1) AS _segue_place, {}) u
         ) t WHERE ({}\n)",
        select_list(computed),
        join(generated, ""),
        join(stored, ", "),
        computed.filter.as_deref().unwrap_or("true")
    );
    session.queue(
        &sql,
        &arrays.iter().map(|array| Param::Binary(array.as_bytes())).collect::<Vec<_>>(),
    );

    let mut results = vec![None; rows.len()];
    for row in session.sync().await.classify(session.role())?.remove(0).rows {
        let cells = (1..row.len()).map(|index| row.bytes(index).map_or(Cell::Null, Cell::Value));
        results[row.parse::<usize>(0).classify(session.role())?] = Some(Row::pack(cells));
    }
    Ok(results)
}
