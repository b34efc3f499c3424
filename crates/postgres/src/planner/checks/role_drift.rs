//! Roles belong to a server, so neither the stream nor a dump shows when they change.

use std::collections::BTreeSet;

use segue_core::Finding;

use crate::Postgres;
use crate::planner::roles::{Role, Roles};
use crate::sql::{join, quote_ident};

pub fn check(here: &Roles, there: &Roles, to: &Postgres) -> Vec<Finding> {
    // Each server's administrators are its own affair.
    let is_users = |role: &&Role| {
        let administers = role.superuser || role.powers.iter().any(|power| power == "CREATEROLE");
        !administers && !role.name.starts_with("pg_")
    };
    let drift = |ours: &Role| {
        let theirs = there.get(&ours.name).filter(is_users)?;
        let groups = |role: &Role| -> BTreeSet<String> {
            let names = role.memberships.iter().map(|it| it.group.clone());
            names.filter(|name| here.contains_key(name) && there.contains_key(name)).collect()
        };
        let settings = |role: &Role| BTreeSet::from_iter(role.settings.clone());
        let differences = [
            (groups(ours) != groups(theirs), "the roles that it is a member of"),
            (settings(ours) != settings(theirs), "its settings"),
            (theirs.admitted && !ours.admitted, "whether it may connect"),
        ];
        let differences = join(differences.iter().filter(|it| it.0).map(|it| it.1), " and ");
        (!differences.is_empty()).then(|| {
            Finding::choice(
                format!("role-drift:{}", ours.name),
                format!(
                    "role {} differs between the sides in {differences}",
                    quote_ident(&ours.name)
                ),
                format!("compare \\du, \\drg and \\drds in psql, and alter it on the {}", to.role),
                "switch all the same",
            )
        })
    };
    here.values().filter(is_users).filter_map(drift).collect()
}
