//! Expressions from the user's spec. The server judges them and works them out.

use std::sync::Arc;

use segue_core::{Column, Error, Result, Row, Table};

use crate::MySql;
use crate::catalog::{Attribute, details, show_create, written_attributes};
use crate::lexer::tokens;
use crate::read::{finish_cell, require_whole_values, select_list};
use crate::script::{ROW_NUMBER, Scratch, Script, batches, column_definitions};
use crate::session::Session;
use crate::sql::{column_list, enclosed, qualified, quote_ident};

const PROBE: &str = "_segue_probe";

pub async fn compute(
    db: &MySql,
    table: &Table,
    expressions: &[(String, String)],
    filter: Option<&str>,
) -> Result<Table> {
    let mut session = db.session().await?;
    let (mut computed, mut details) = (table.clone(), details(table).clone());
    let refused = |sql: &str, error: Error| {
        error.context(format!("cannot use {} on {}", sql.trim(), table.name))
    };
    if let Some(filter) = filter {
        judge(&mut session, table, filter).await.map_err(|error| refused(filter, error))?;
        computed.filter = Some(filter.to_owned());
    }
    for (name, expression) in expressions {
        let result = judge(&mut session, table, expression).await;
        let attribute =
            Attribute { name: name.clone(), ..result.map_err(|error| refused(expression, error))? };
        computed.columns.push(Column {
            name: name.clone(),
            type_name: attribute.type_name(),
            generated: false,
            expression: Some(expression.clone()),
        });
        details.computed.push(attribute);
    }
    Ok(Table { details: Arc::new(details), ..computed })
}

/// Returns the type of `expression`, if it depends on nothing but the row.
async fn judge(session: &mut Session, table: &Table, expression: &str) -> Result<Attribute> {
    let mut depth = 0;
    let leaves = tokens(expression).any(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth < 0 || token.is(";")
    });
    if leaves {
        return Err(Error::failed("it is not one expression"));
    }
    let (value, name) = (enclosed(expression), qualified(&table.name));
    let drop = format!("DROP TEMPORARY TABLE IF EXISTS {PROBE}");
    let sql = format!(
        "{drop}; CREATE TEMPORARY TABLE {PROBE} ({ROW_NUMBER} SERIAL PRIMARY KEY)
         SELECT {value} AS result FROM {name} LIMIT 0; SHOW FULL COLUMNS FROM {PROBE} LIKE 'result'"
    );
    let result = session.rows(sql).await?.remove(0);

    // The server allows in these places only what is deterministic and reads no table.
    let strict_place = if session.is_mariadb() {
        format!("CHECK ({value} IS NULL)")
    } else {
        format!("_segue_result BOOL AS ({value} IS NULL) STORED")
    };
    let columns = column_definitions(&details(table).attributes.iter().collect::<Vec<_>>());
    let scratch = Scratch::new(&format!("{columns}, {strict_place}"));
    let judged = session
        .run(format!("{drop}; {}; DROP TEMPORARY TABLE {}", scratch.create, scratch.name))
        .await;
    judged.map_err(|error| {
        error.or_hint(
            "use only the row's own columns, and functions that always give the same result",
        )
    })?;
    Ok(Attribute::new("", result.text(1), result.get(2)))
}

pub async fn evaluate(
    db: &MySql,
    table: &Table,
    computed: &Table,
    rows: &[Row<'_>],
) -> Result<Vec<Option<Vec<u8>>>> {
    let mut session = db.session().await?;
    let columns = written_attributes(table);
    let definitions =
        column_definitions(&columns) + &generated_columns(&mut session, table, computed).await?;
    let Scratch { name: scratch, create } = Scratch::new(&definitions);
    session.run(format!("{create}; BEGIN")).await?;
    let insert = format!(
        "INSERT INTO {scratch} ({ROW_NUMBER}, {}) VALUES ",
        column_list(table.written_columns())
    );
    let mut numbers = 0..;
    for rows in batches(rows, usize::MAX, Script::new(&session).batch_bytes(), |row| row.0.len()) {
        let mut script = Script::new(&session);
        script.begin_storing(&columns, &insert);
        for (index, (row, number)) in rows.iter().zip(&mut numbers).enumerate() {
            script
                .push(if index == 0 { "(" } else { ",(" })
                .push(itoa::Buffer::new().format::<u64>(number));
            script.push(",").values(&columns, *row).push(")");
        }
        script.send(&mut session).await?;
    }
    let (list, classes) = select_list(computed);
    let filter = computed.filter.as_deref().map_or("TRUE".to_owned(), enclosed);
    let name = qualified(&table.name);
    let select = format!("SELECT {ROW_NUMBER}, {list} FROM {scratch} AS {name} WHERE {filter}");
    let mut results = vec![None; rows.len()];
    for row in session.rows(select).await? {
        let mut cells = Vec::new();
        classes
            .iter()
            .zip(1..)
            .for_each(|(class, n)| finish_cell(*class, row.bytes(n), &mut cells));
        results
            .get_mut(row.parse(0).unwrap_or(usize::MAX))
            .into_iter()
            .for_each(|it| *it = Some(std::mem::take(&mut cells)));
    }
    require_whole_values(&mut session).await?;
    session.run("ROLLBACK").await?;
    Ok(results)
}

/// The definitions of the generated columns that rows do not carry, if `computed` may need any.
async fn generated_columns(
    session: &mut Session,
    table: &Table,
    computed: &Table,
) -> Result<String> {
    let is_absent = |column: &&Attribute| {
        column.generation.is_some() && table.written_columns().all(|name| name != column.name)
    };
    let absent: Vec<_> = details(table).attributes.iter().filter(is_absent).collect();
    let sql =
        (select_list(computed).0 + computed.filter.as_deref().unwrap_or_default()).to_lowercase();
    if !absent.iter().any(|column| sql.contains(&column.name.to_lowercase().replace('`', "``"))) {
        return Ok(String::new());
    }
    let (create, _) = show_create(session, &[("TABLE", &table.name.name)]).await?.remove(0);
    let defines_absent = |line: &&str| {
        tokens(line)
            .next()
            .is_some_and(|name| absent.iter().any(|it| quote_ident(&it.name) == name.text))
    };
    Ok(create
        .lines()
        .filter(defines_absent)
        .map(|line| format!(",{}", line.trim_end_matches(',')))
        .collect())
}
