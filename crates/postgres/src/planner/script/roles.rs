//! Creating the roles that the target lacks.

use std::collections::BTreeSet;

use super::{Builder, Stake};
use crate::dump::text::{split_unquoted, unquote};
use crate::planner::plpgsql::{execute, execute_on_database, tolerating};
use crate::planner::roles::{self, Membership, NO_PASSWORD_MARK, Password, Role};
use crate::sql::{join, quote_ident, quote_literal};
use segue_core::findings::warning;

/// Their values are lists of names, which must be given one by one.
const LIST_SETTINGS: [&str; 4] =
    ["search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"];

impl Builder<'_> {
    pub(super) fn add_roles(&mut self) {
        let inputs = self.inputs;
        let missing = roles::missing(&self.involved(), inputs.source_roles, inputs.target_roles);
        for role in &missing {
            self.add_role(role);
        }
        for role in missing {
            for membership in &role.memberships {
                self.add_membership(role, membership);
            }
        }
        // A role that is there already must still get the groups that are new.
        for role in inputs.source_roles.values() {
            let present = inputs.target_roles.contains_key(&role.name);
            for membership in role.memberships.iter().filter(|_| present) {
                if self.role_makers.contains_key(&membership.group) {
                    self.add_membership(role, membership);
                }
            }
        }
    }

    fn involved(&self) -> BTreeSet<String> {
        let inputs = self.inputs;
        let mut names = self.owners();
        names.extend(inputs.dump.marked(inputs.wanted).flat_map(|(_, o)| roles::named_by(o)));
        // Roles may be using the database on the strength of grants to everyone.
        let users = inputs.source_roles.values().filter(|role| {
            inputs.whole_database && (role.has_large_objects || (role.connected && !role.superuser))
        });
        names.extend(users.map(|role| role.name.clone()));
        names
    }

    fn add_role(&mut self, role: &Role) {
        let name = quote_ident(&role.name);
        let mut sql = format!(
            "CREATE ROLE {name} {} {} CONNECTION LIMIT {}",
            if role.logs_in { "LOGIN" } else { "NOLOGIN" },
            if role.inherits { "INHERIT" } else { "NOINHERIT" },
            role.connection_limit
        );
        sql.extend(role.valid_until.iter().map(|t| format!(" VALID UNTIL {}", quote_literal(t))));
        if let Password::Hash(hash) = &role.password {
            sql += &format!(" PASSWORD {}", quote_literal(hash));
        }
        let loses_password = role.logs_in && role.password == Password::Unreadable;
        let mark = loses_password.then_some(NO_PASSWORD_MARK);
        let comment = join(role.comment.as_deref().into_iter().chain(mark), "\n");
        if !comment.is_empty() {
            sql += &format!("; COMMENT ON ROLE {name} IS {}", quote_literal(&comment));
        }
        // Roles are server-wide, so another workflow may get there first.
        let sql = tolerating(&execute(&sql), "duplicate_object OR unique_violation");
        let maker =
            self.push_for_role(format!("ROLE {name}"), sql, Stake::Role(role.name.clone()), &[]);
        self.script.tasks[maker].step.undo = Some(drop_role(&name));
        self.role_makers.insert(role.name.clone(), maker);

        if loses_password {
            self.script.findings.push(warning(
                format!("password:{}", role.name),
                format!(
                    "role {name} is created without its password, which this account cannot read; \
                     a switch will ask about it while the role is connected"
                ),
                format!("on the target, once the role is there: {}", role.password_remedy()),
            ));
        }
        for power in &role.powers {
            self.add_detail(role, power, format!("ALTER ROLE {name} {power};"), &[maker]);
        }
        for (setting, value) in role.settings.iter().filter_map(|pair| pair.split_once('=')) {
            let value = if LIST_SETTINGS.contains(&setting) && !value.is_empty() {
                join(split_unquoted(value, ',').map(|item| quote_literal(&unquote(item))), ", ")
            } else {
                quote_literal(value)
            };
            let sql = format!("ALTER ROLE {name} SET {} TO {value};", quote_ident(setting));
            self.add_detail(role, setting, sql, &[maker]);
        }
    }

    fn add_membership(&mut self, role: &Role, membership: &Membership) {
        let Membership { group, admin, inherit, set } = membership;
        let is_account = role.name == self.inputs.target.account;
        let options = if self.inputs.target.version >= 16 {
            // The account administers what it creates, and may not grant itself that again.
            let admin = if *admin && !is_account { ", ADMIN true" } else { "" };
            format!(" WITH INHERIT {inherit}, SET {set}{admin}")
        } else {
            if *admin { " WITH ADMIN OPTION" } else { "" }.to_owned()
        };
        let sql = format!("GRANT {} TO {}{options};", quote_ident(group), quote_ident(&role.name));
        let needs = self.makers_of(&[role.name.clone(), group.clone()]);
        self.add_detail(role, &format!("membership in {group}"), sql, &needs);
    }

    fn add_detail(&mut self, role: &Role, detail: &str, sql: String, needs: &[usize]) {
        let stake = Stake::Detail {
            id: format!("role-detail:{}", role.name),
            remedy: format!("on the target, as a superuser, once the role is there: {sql}"),
        };
        self.push_for_role(
            format!("{detail} of ROLE {}", quote_ident(&role.name)),
            sql,
            stake,
            needs,
        );
    }
}

/// A role that something else has come to rely on stays.
fn drop_role(name: &str) -> String {
    let revoke = execute_on_database("REVOKE ALL ON DATABASE", &format!("FROM {name}"));
    tolerating(
        &format!("{revoke} {}", execute(&format!("DROP ROLE {name}"))),
        "undefined_object OR dependent_objects_still_exist OR insufficient_privilege",
    )
}
