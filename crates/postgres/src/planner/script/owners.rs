//! Giving objects to their owners without being a superuser.

use std::collections::BTreeSet;

use segue_core::Phase;

use super::{Builder, Stake, Task};
use crate::dump::Object;
use crate::dump::text::statements;
use crate::planner::plpgsql::{block, execute, execute_on_database, tolerating, unless_gone};
use crate::planner::roles::named_in;
use crate::sql::{quote_ident, quote_literal};

const OWNED_KINDS: [&str; 25] = [
    "AGGREGATE",
    "COLLATION",
    "CONVERSION",
    "DATABASE",
    "DOMAIN",
    "EVENT TRIGGER",
    "FOREIGN DATA WRAPPER",
    "FOREIGN TABLE",
    "FUNCTION",
    "MATERIALIZED VIEW",
    "OPERATOR",
    "OPERATOR CLASS",
    "OPERATOR FAMILY",
    "PROCEDURAL LANGUAGE",
    "PROCEDURE",
    "PUBLICATION",
    "SCHEMA",
    "SEQUENCE",
    "SERVER",
    "STATISTICS",
    "TABLE",
    "TEXT SEARCH CONFIGURATION",
    "TEXT SEARCH DICTIONARY",
    "TYPE",
    "VIEW",
];
/// Owns the `public` schema from 15 on, and stands for whoever owns the database.
const DATABASE_OWNER: &str = "pg_database_owner";

impl Builder<'_> {
    /// The roles that the account has to act as.
    pub(super) fn owners(&self) -> BTreeSet<String> {
        let inputs = self.inputs;
        let mut owners = BTreeSet::new();
        for (_, object) in inputs.dump.marked(inputs.wanted) {
            if object.kind() == "ACL" {
                let grantors = statements(&object.entry.sql).filter(|s| s.starts_with("SET "));
                owners.extend(grantors.flat_map(named_in));
            } else if object.kind() == "DEFAULT ACL" || OWNED_KINDS.contains(&object.kind()) {
                owners.extend(object.entry.owner.clone().filter(|_| !self.is_given(object)));
            }
        }
        let roles = inputs.source_roles.values().filter(|_| inputs.whole_database);
        owners.extend(roles.filter(|role| role.owns_large_objects).map(|role| role.name.clone()));
        owners.remove(DATABASE_OWNER);
        owners
    }

    /// Whether the object belongs to a superuser only because the server came that way.
    fn is_given(&self, object: &Object) -> bool {
        let owner = object.entry.owner.as_ref().and_then(|name| self.inputs.source_roles.get(name));
        object.is_built_in() && owner.is_some_and(|owner| owner.superuser)
    }

    pub(super) fn join_owners(&mut self) {
        let inputs = self.inputs;
        for owner in self.owners() {
            let is_ours = inputs.target_roles.get(&owner).is_some_and(|role| role.ours);
            if is_ours || inputs.target.superuser {
                continue;
            }
            let name = quote_ident(&owner);
            let options =
                if inputs.target.version >= 16 { " WITH INHERIT true, SET true" } else { "" };
            let sql = format!("GRANT {name} TO CURRENT_USER{options};");
            let needs = self.makers_of(std::slice::from_ref(&owner));
            let label = format!("MEMBERSHIP IN {name}");
            let joiner = self.push_for_role(label, sql, Stake::Owner(owner.clone()), &needs);
            let revoke = execute(&format!("REVOKE {name} FROM CURRENT_USER"));
            self.script.tasks[joiner].step.undo = Some(unless_gone(&revoke));
            self.role_joiners.insert(owner, joiner);
        }
    }

    /// The tasks after which the account can act as `role`.
    pub(super) fn acting_as(&self, role: &str) -> impl Iterator<Item = usize> {
        self.role_makers.get(role).into_iter().chain(self.role_joiners.get(role)).copied()
    }

    pub(super) fn add_owner(&mut self, place: usize, phase: Phase) {
        let object = &self.inputs.dump.objects[place];
        let Some(owner) = object.entry.owner.as_deref() else { return };
        let task = if object.is_built_in() {
            self.built_in_owner(place, phase, owner)
        } else if OWNED_KINDS.contains(&object.kind()) && owner != self.inputs.target.account {
            // An identity column's sequence has no reference, and follows its table.
            object.reference().map(|reference| Task {
                stake: Stake::Owner(owner.to_owned()),
                ..self.task(place, phase, hand_over(object, reference, owner))
            })
        } else {
            None
        };
        if let Some(mut task) = task {
            task.step.label = format!("OWNER OF {}", object.name);
            task.needs.extend(self.acting_as(owner));
            self.push(task);
        }
    }

    fn built_in_owner(&self, place: usize, phase: Phase, owner: &str) -> Option<Task> {
        let inputs = self.inputs;
        let object = &inputs.dump.objects[place];
        let is_database = object.kind() == "DATABASE";
        let there = inputs.target_dump.objects.iter().find(|other| other.name == object.name);
        let present = there.and_then(|there| there.entry.owner.as_deref());
        let present =
            present.unwrap_or(if is_database { &inputs.target.account } else { DATABASE_OWNER });
        if present == owner || (owner == DATABASE_OWNER && inputs.target.version < 15) {
            return None;
        }
        let change = |owner: &str| {
            let change = format!("OWNER TO {}", quote_ident(owner));
            if is_database {
                execute_on_database("ALTER DATABASE", &change)
            } else {
                execute(&format!("ALTER SCHEMA public {change}"))
            }
        };
        let (id, reference) = if is_database {
            ("database-owner", format!("DATABASE {}", quote_ident(inputs.target_database)))
        } else {
            ("public-owner", "SCHEMA public".to_owned())
        };
        let remedy = format!(
            "if it matters, on the target, as a superuser: ALTER {reference} OWNER TO {};",
            quote_ident(owner)
        );
        let mut task = self.task(place, phase, block(&format!("BEGIN {} END", change(owner))));
        task.stake = Stake::Detail { id: id.to_owned(), remedy };
        task.step.undo =
            Some(tolerating(&change(present), "insufficient_privilege OR undefined_object"));
        Some(task)
    }
}

/// A new owner must be allowed to create the object, so that right is lent for the moment.
fn hand_over(object: &Object, reference: &str, owner: &str) -> String {
    let (role, literal) = (quote_ident(owner), quote_literal(owner));
    let reference = reference.strip_prefix("PROCEDURAL ").unwrap_or(reference);
    let alter = format!("ALTER {reference} OWNER TO {role};");
    let (allowed, lend, take_back) = match &object.entry.schema {
        Some(schema) => {
            let right = format!("CREATE ON SCHEMA {}", quote_ident(schema));
            (
                format!("has_schema_privilege({literal}, {}, 'CREATE')", quote_literal(schema)),
                execute(&format!("GRANT {right} TO {role}")),
                execute(&format!("REVOKE {right} FROM {role}")),
            )
        }
        None if object.kind() == "PUBLICATION" => (
            format!("has_database_privilege({literal}, current_database(), 'CREATE')"),
            execute_on_database("GRANT CREATE ON DATABASE", &format!("TO {role}")),
            execute_on_database("REVOKE CREATE ON DATABASE", &format!("FROM {role}")),
        ),
        None => return alter,
    };
    let alter = execute(&alter);
    block(&format!("BEGIN IF {allowed} THEN {alter} ELSE {lend} {alter} {take_back} END IF; END"))
}
