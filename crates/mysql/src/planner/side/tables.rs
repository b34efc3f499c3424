//! Whether the source's selected tables can move, and by themselves.

use std::collections::BTreeMap;

use segue_core::findings::{blocker, from_error};
use segue_core::{Finding, Job, Result, Role, TableName};
use segue_mysqlclient::Row;

use super::helpers::fenced_tables;
use crate::MySql;
use crate::catalog::Details;
use crate::sql::{quote_ident, table_name};

const OTHER_RELATIONS: &str = "SELECT table_name, table_type FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type IN ('VIEW', 'SEQUENCE')";

/// `all` are the database's tables, selected or not.
pub async fn check(db: &MySql, all: &BTreeMap<String, Details>, job: Job) -> Result<Vec<Finding>> {
    let others = db.session().await?.rows(OTHER_RELATIONS).await?;
    let names = all.keys().map(String::as_str).chain(others.iter().map(|row| row.text(0)));
    let mistakes = db.selection.mistakes(&names.map(table_name).collect::<Vec<_>>());
    let mut findings: Vec<_> =
        mistakes.into_iter().map(|it| from_error("selection", it, "")).collect();
    let selected: Vec<_> = all.values().filter(|table| db.selects(&table.name)).collect();
    if selected.is_empty() && findings.is_empty() && !db.selection.is_everything() {
        findings.push(blocker(
            "selection",
            "the selection leaves no table",
            "exclude fewer tables",
        ));
    }

    for table in selected {
        findings.extend(non_transactional(db.role, table).map(|it| match job {
            Job::Move => it,
            Job::Copy => {
                Finding::choice(it.id, it.message, it.remedy, "copy it outside the snapshot")
            }
        }));
        findings.extend(table.is_system_versioned.then(|| versioned(&table.name, job)));
    }
    for row in others.iter().filter(|row| row.text(1) == "SEQUENCE" && db.selects(row.text(0))) {
        let name = table_name(row.text(0));
        findings.push(Finding::choice(
            format!("skip:{name}"),
            format!("SEQUENCE {name} can be neither fenced nor carried over"),
            "use AUTO_INCREMENT, or create it on the target and set it past the source's yourself",
            "leave it out of the target",
        ));
    }
    for child in children(db).await? {
        let Child { name, key, parent, stays } = child;
        if stays && db.selects(&parent) {
            findings.push(Finding::choice(
                format!("crossing:{name}.{key}"),
                format!("foreign key {key} of {name} leads to {}, which moves", table_name(parent)),
                "select the tables on both sides of it, or drop it on the source",
                "leave it on the source, where it will see only the rows from before the switch",
            ));
        }
    }
    for (table, workflow) in fenced_tables(db).await? {
        if job == Job::Move && db.selects(&table) && workflow != db.helpers.identifier {
            let table = table_name(table);
            findings.push(blocker(
                format!("fenced:{table}"),
                format!("{table} is behind the fence of workflow {workflow}"),
                "complete or abort that workflow, or leave the table out with --exclude-tables",
            ));
        }
    }
    Ok(findings)
}

pub fn non_transactional(role: Role, table: &Details) -> Option<Finding> {
    let (name, engine) = (table_name(&table.name), &table.engine);
    (!engine.eq_ignore_ascii_case("InnoDB")).then(|| {
        blocker(
            format!("storage-engine:{name}"),
            format!("on the {role}, {name} uses {engine}, which has no transactions or snapshots"),
            format!("on the {role}: ALTER TABLE {} ENGINE = InnoDB;", quote_ident(&table.name)),
        )
    })
}

fn versioned(table: &str, job: Job) -> Finding {
    let name = table_name(table);
    let (id, message) =
        (format!("versioned:{name}"), format!("the history of {name} cannot be carried"));
    let fix = format!("on the source: ALTER TABLE {} DROP SYSTEM VERSIONING;", quote_ident(table));
    match job {
        Job::Move => blocker(id, message, fix),
        Job::Copy => Finding::choice(id, message, fix, "copy only its current rows"),
    }
}

/// A table, of any database, whose foreign key leads to one of this database.
pub struct Child {
    /// For people.
    pub name: String,
    pub key: String,
    pub parent: String,
    /// Whether it is outside the selection.
    pub stays: bool,
}

pub async fn children(db: &MySql) -> Result<Vec<Child>> {
    let sql = "SELECT IF(constraint_schema = DATABASE(), '', constraint_schema), table_name,
                 constraint_name, referenced_table_name
               FROM information_schema.referential_constraints
               WHERE unique_constraint_schema = DATABASE()";
    let child = |row: &Row| Child {
        name: TableName::new(row.text(0), row.text(1)).to_string(),
        key: row.text(2).to_owned(),
        parent: row.text(3).to_owned(),
        stays: !row.text(0).is_empty() || !db.selects(row.text(1)),
    };
    Ok(db.session().await?.rows(sql).await?.iter().map(child).collect())
}
