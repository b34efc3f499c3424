//! Roles that are at work on one side and could not log in to the other.

use segue_core::Finding;

use crate::Postgres;
use crate::planner::roles::Roles;
use crate::sql::quote_ident;

pub fn check(here: &Roles, there: &Roles, to: &Postgres) -> Vec<Finding> {
    let (side, database) = (to.role, quote_ident(to.config.database()));
    let lockout = |name: &String| {
        let role = quote_ident(name);
        let connect = format!("GRANT CONNECT ON DATABASE {database} TO {role};");
        let (problem, fix) = match there.get(name) {
            None => {
                ("does not exist", format!("CREATE ROLE {role} LOGIN PASSWORD '...'; {connect}"))
            }
            Some(other) if !other.admitted => (
                "may not connect",
                format!(
                    "ALTER ROLE {role} LOGIN CONNECTION LIMIT -1 VALID UNTIL 'infinity'; {connect}"
                ),
            ),
            Some(other) if other.awaits_password() => (
                "was created without its password, as its comment still says",
                other.password_remedy(),
            ),
            Some(_) => return None,
        };
        Some(Finding::choice(
            format!("lockout:{name}"),
            format!(
                "role {role} is connected to the {}, and on the {side} it {problem}",
                side.other()
            ),
            format!("on the {side}: {fix}"),
            "switch all the same",
        ))
    };
    here.values().filter(|role| role.connected).filter_map(|role| lockout(&role.name)).collect()
}
