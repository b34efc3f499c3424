//! The checks that need only one side.

use rusqlite::Connection;
use segue_core::findings::{blocker, from_error, warning};
use segue_core::{Catalog, Finding, Job, Result, Role, TableName, shell_word};

use super::{crossing, file};
use crate::capture::{self, Layout};
use crate::catalog::{Object, Relation, Schema};
use crate::error::{Fault, Outcome};
use crate::helpers::parse_name;
use crate::session::LOCK_PATIENCE;
use crate::sql::{join, quote_ident, value};
use crate::{Sqlite, fence, journal, triggers};

/// Whether the file exists, or else why this side is of no use.
pub async fn reach(database: &Sqlite) -> Result<Result<bool, Finding>> {
    let role = database.role;
    let reached = match database.exists().await {
        Ok(false) if role == Role::Target => file::try_creating(database).map(|()| false),
        _ => database.query(|connection, _| Schema::read(connection)).await.map(|_| true),
    };
    match reached {
        Err(error) if error.is_transient() => Err(error),
        reached => Ok(reached.map_err(|error| {
            let remedy = "check the path, and that this account may use the file and its folder";
            from_error(format!("connect:{role}"), error, remedy)
        })),
    }
}

/// All that stands in the way of `job` on a side that exists.
pub async fn examine(database: &Sqlite, job: Job) -> Result<Vec<Finding>> {
    let mut findings = database
        .query(move |connection, this| {
            let schema = Schema::read(connection)?;
            let selected = schema.selected(connection, &this.selection);
            let mut findings = journal_mode(connection, this.role, job)?;
            if job == Job::Move {
                findings.extend(other_workflows(this, &schema));
            }
            if this.role == Role::Source {
                findings.extend(selection(this, &schema));
                findings.extend(virtual_tables(&selected));
                findings.extend(crossing::check(connection, &schema, &selected)?);
                let relations = schema.relations(connection, |it| this.selection.includes([it]))?;
                findings.extend(relations.iter().filter_map(|it| unreadable(connection, it)));
            }
            Ok(findings)
        })
        .await?;
    if database.role == Role::Target || job == Job::Move {
        findings.extend(writing(database).await?);
    }
    if database.role == Role::Source && job == Job::Move {
        findings.extend(streaming(database).await?);
    }
    Ok(findings)
}

/// Tries a write, and undoes it.
pub async fn writing(database: &Sqlite) -> Result<Option<Finding>> {
    let probe = format!("CREATE TABLE {} (unused)", database.helpers.name("probe"));
    let tried = async {
        let mut session = database.begin(None, LOCK_PATIENCE).await?;
        session.run(move |connection| Ok(connection.execute_batch(&probe)?)).await
    };
    Ok(tried.await.err().map(|error| {
        let remedy = match error.is_transient() {
            true => "end the transaction that holds the write lock",
            false => "let this account write to the file and its folder",
        };
        from_error(format!("write:{}", database.role), error, remedy)
    }))
}

/// Finds the selected tables whose changes could not be followed.
pub async fn streaming(database: &Sqlite) -> Result<Vec<Finding>> {
    database
        .query(|connection, this| {
            let schema = Schema::read(connection)?;
            let stand_in = file::stand_in(&schema)?;
            let mut findings = Vec::new();
            for relation in schema.relations(connection, |name| this.selection.includes([name]))? {
                let table = relation.table_name();
                findings.extend(null_keys(connection, &relation)?);
                let installed = Layout::new(relation).and_then(|layout| {
                    // The user's own triggers may need extensions, and are not what is tried here.
                    let own = schema.of_kind("trigger").filter(|it| it.host == table.name);
                    stand_in.execute_batch(&join(own.map(Object::drop_statement), ";"))?;
                    capture::install(&stand_in, &this.helpers, &layout)?;
                    triggers::compile(&stand_in, &table.name)
                });
                findings.extend(installed.err().map(|fault| {
                    let error = fault.classify(this.role).context(format!("cannot follow {table}"));
                    from_error(format!("capture:{table}"), error, &leave_out(&table))
                }));
            }
            Ok(findings)
        })
        .await
}

pub fn leave_out(table: &TableName) -> String {
    format!("leave it out with --exclude-tables {}", shell_word(&table.to_string()))
}

fn journal_mode(connection: &Connection, role: Role, job: Job) -> Outcome<Vec<Finding>> {
    let message = match (job, role) {
        _ if journal::is_wal(connection)? => return Ok(Vec::new()),
        (_, Role::Target) => return Ok(Vec::new()),
        (Job::Move, _) => "Segue turns on WAL mode for the move, so that its reads block no writer",
        (Job::Copy, _) => "the copy stops as soon as somebody writes, since it would block them",
    };
    let message = format!("the {role} has a rollback journal: {message}");
    let remedy = format!("to settle it beforehand, on the {role}: PRAGMA journal_mode = WAL;");
    Ok(vec![warning(format!("journal-mode:{role}"), message, remedy)])
}

fn selection(database: &Sqlite, schema: &Schema) -> Vec<Finding> {
    let stored = schema.of_kind("table").chain(schema.of_kind("virtual"));
    let names: Vec<_> = stored.map(Object::host_name).collect();
    let selection = &database.selection;
    let mistakes = selection.mistakes(&names).into_iter();
    let mut findings: Vec<_> = mistakes.map(|error| from_error("selection", error, "")).collect();
    let is_empty = !names.iter().any(|name| selection.includes([name]));
    if is_empty && findings.is_empty() && !selection.is_everything() {
        findings.push(blocker(
            "selection",
            "the selection leaves no table",
            "exclude fewer tables",
        ));
    }
    findings
}

fn virtual_tables(selected: &[&Object]) -> Vec<Finding> {
    let refuse = |object: &&Object| {
        let table = object.host_name();
        blocker(
            format!("virtual-table:{table}"),
            format!("{table} is a virtual table, which Segue cannot carry"),
            format!("{}, and build it anew on the target", leave_out(&table)),
        )
    };
    selected.iter().filter(|object| object.kind == "virtual").map(refuse).collect()
}

/// A generated column may call a function that only the application has.
fn unreadable(connection: &Connection, relation: &Relation) -> Option<Finding> {
    let table = relation.table_name();
    let sql = format!("SELECT * FROM {}", quote_ident(&relation.name));
    let cause = Fault::from(connection.prepare(&sql).err()?);
    Some(blocker(
        format!("read:{table}"),
        format!("cannot read {table}: {cause}"),
        leave_out(&table),
    ))
}

fn null_keys(connection: &Connection, relation: &Relation) -> Outcome<Option<Finding>> {
    let (table, name) = (relation.table_name(), quote_ident(&relation.name));
    for column in relation.nullable_key_columns() {
        let rows = format!("FROM {name} WHERE {} IS NULL", quote_ident(column));
        if value(connection, &format!("SELECT EXISTS (SELECT 1 {rows})"))? {
            return Ok(Some(blocker(
                format!("null-key:{table}"),
                format!("{table} has rows with NULL in column {column} of its primary key"),
                format!("give them a key, or delete them; to see them: SELECT * {rows};"),
            )));
        }
    }
    Ok(None)
}

fn other_workflows(database: &Sqlite, schema: &Schema) -> Vec<Finding> {
    let own = database.helpers.workflow.identifier();
    let taken = |object: &Object| {
        let (kind, workflow) = parse_name(&object.name)?;
        let (table, role) = (object.host_name(), database.role);
        // One of a table's triggers stands for all.
        let is_fence =
            object.kind == "trigger" && kind.starts_with(fence::KIND) && kind.ends_with('0');
        (is_fence && workflow != own && database.selection.includes([&table])).then(|| {
            blocker(
                format!("workflow:{table}"),
                format!("{table} on the {role} belongs to workflow {workflow}"),
                "complete or abort that workflow, or leave the table out",
            )
        })
    };
    schema.0.iter().filter_map(taken).collect()
}
