//! A virtual column cannot be published, and updates fail if the replica identity includes one.

use segue_core::findings::blocker;
use segue_core::{Finding, Role};

use crate::catalog::Relation;
use crate::sql::{qualified, quote_ident};

pub fn check(role: Role, tables: &[&Relation]) -> Vec<Finding> {
    let finding = |table: &&Relation| {
        let column = &table.attributes.iter().find(|column| column.generated == "v")?.name;
        let name = qualified(&table.name);
        let fix = match table.key_index() {
            None => format!("ALTER TABLE {name} ADD PRIMARY KEY (...), REPLICA IDENTITY DEFAULT;"),
            Some(_) if table.replica_identity != 'f' => return None,
            Some(key) => {
                format!(
                    "ALTER TABLE {name} REPLICA IDENTITY USING INDEX {};",
                    quote_ident(&key.name)
                )
            }
        };
        Some(blocker(
            format!("virtual-column:{}", table.name),
            format!(
                "rows of {} are identified by all columns, and {column} is virtual: publishing \
                 it on the {role} would make the application's updates fail",
                table.name
            ),
            format!("on the {role}: {fix}"),
        ))
    };
    tables
        .iter()
        .filter(|table| !table.partitioned && !table.unlogged)
        .filter_map(finding)
        .collect()
}
