//! A server's roles, and which of them a database's objects involve.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::Result;
use serde::Deserialize;

use crate::dump::text::{statements, unquote, words};
use crate::dump::{Object, SETTING};
use crate::session::Session;
use crate::sql::{quote_ident, quote_literal};

/// Ends the comment on a role that was created without the password that it may have had.
pub const NO_PASSWORD_MARK: &str = "Segue could not carry this role's password.";

pub type Roles = BTreeMap<String, Role>;

#[derive(Deserialize)]
pub struct Role {
    pub name: String,
    pub superuser: bool,
    pub logs_in: bool,
    pub inherits: bool,
    /// Attributes that an account may be unable to give, as `ALTER ROLE` spells them.
    pub powers: Vec<String>,
    pub connection_limit: i32,
    pub valid_until: Option<String>,
    pub comment: Option<String>,
    /// Each is `name=value`.
    pub settings: Vec<String>,
    pub memberships: Vec<Membership>,
    /// Whether our account has its privileges and may give objects to it.
    pub ours: bool,
    /// Whether it may log in and connect to this database now.
    pub admitted: bool,
    /// To this database, other than as Segue or as a consumer of the log.
    pub connected: bool,
    pub has_large_objects: bool,
    pub owns_large_objects: bool,
    #[serde(skip)]
    pub password: Password,
}

#[derive(Deserialize)]
pub struct Membership {
    pub group: String,
    pub admin: bool,
    pub inherit: bool,
    pub set: bool,
}

/// Not `Debug`, so that a hash cannot be logged.
#[derive(Default, PartialEq, Eq)]
pub enum Password {
    #[default]
    Unreadable,
    None,
    Hash(String),
}

impl Role {
    /// Whether we created it without its password, and nothing shows that it has one since.
    pub fn awaits_password(&self) -> bool {
        !matches!(self.password, Password::Hash(_))
            && self.comment.as_ref().is_some_and(|comment| comment.ends_with(NO_PASSWORD_MARK))
    }

    /// Also takes the mark off, since few accounts can see whether there is a password.
    pub fn password_remedy(&self) -> String {
        let comment = self.comment.as_deref().unwrap_or_default();
        let comment = match comment.trim_end_matches(NO_PASSWORD_MARK).trim_end_matches('\n') {
            "" => "NULL".to_owned(),
            comment => quote_literal(comment),
        };
        let name = quote_ident(&self.name);
        format!("ALTER ROLE {name} PASSWORD '...'; COMMENT ON ROLE {name} IS {comment};")
    }
}

pub async fn read(session: &mut Session) -> Result<Roles> {
    let roles: Vec<Role> = session.records(include_str!("roles.sql"), &[]).await?;
    let mut roles: Roles = roles.into_iter().map(|role| (role.name.clone(), role)).collect();
    if session.holds("has_table_privilege('pg_authid', 'SELECT')", &[]).await? {
        for row in session.rows("SELECT rolname, rolpassword FROM pg_authid", &[]).await? {
            if let Some(role) = roles.get_mut(row.text(0)) {
                role.password = row.get(1).map_or(Password::None, |h| Password::Hash(h.to_owned()));
            }
        }
    }
    Ok(roles)
}

/// The roles that `object`'s statements name, apart from its owner.
pub fn named_by(object: &Object) -> Vec<String> {
    match object.kind() {
        "ACL" | "DEFAULT ACL" | "POLICY" | "USER MAPPING" | SETTING => {
            statements(&object.entry.sql).flat_map(named_in).collect()
        }
        _ => Vec::new(),
    }
}

pub fn named_in(statement: &str) -> Vec<String> {
    let words = words(statement);
    let after = |keywords: &[&str]| words.iter().position(|word| keywords.contains(word));
    let start = match words[..] {
        ["ALTER", "DATABASE", ..] => None,
        ["ALTER", "ROLE", ..] => Some(1),
        ["CREATE", "USER", ..] => after(&["FOR"]),
        ["CREATE", "POLICY", ..] => after(&["TO", "USING", "WITH"]).filter(|&at| words[at] == "TO"),
        _ => after(&["TO", "FROM", "AUTHORIZATION"]),
    };
    let mut names = Vec::new();
    for word in start.map_or(&[][..], |start| &words[start + 1..]) {
        let name = word.strip_suffix(',');
        names.push(unquote(name.unwrap_or(word)));
        if name.is_none() {
            break;
        }
    }
    names.retain(|name| name != "PUBLIC" && name != "public");
    names
}

/// Of `seeds`, their members and their groups, those that the target lacks.
pub fn missing<'a>(seeds: &BTreeSet<String>, source: &'a Roles, target: &Roles) -> Vec<&'a Role> {
    let is_predefined = |name: &str| name.starts_with("pg_");
    let groups = |role: &'a Role| role.memberships.iter().map(|m| m.group.as_str());
    let mut wanted: BTreeSet<&str> = seeds.iter().map(String::as_str).collect();
    wanted.retain(|name| !is_predefined(name));
    let lacks = |role: &&Role| !target.contains_key(&role.name) && !is_predefined(&role.name);
    // Members first: a group's other members have nothing to do with this database.
    while let Some(member) = source.values().find(|role| {
        !wanted.contains(role.name.as_str()) && groups(role).any(|group| wanted.contains(group))
    }) {
        wanted.insert(&member.name);
    }
    let mut pending: Vec<&Role> = wanted.iter().filter_map(|name| source.get(*name)).collect();
    let mut missing = BTreeMap::new();
    while let Some(role) = pending.pop() {
        if lacks(&role) && missing.insert(&role.name, role).is_none() {
            pending.extend(groups(role).filter_map(|group| source.get(group)));
        }
    }
    missing.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_roles_and_nothing_else() {
        let policy = "CREATE POLICY p ON s.t TO \"a, b\", c USING ((x IN ( SELECT y FROM z)))";
        assert_eq!(named_in(policy), ["a, b", "c"]);
        assert_eq!(named_in("GRANT SELECT ON TABLE s.\"TO\" TO r WITH GRANT OPTION"), ["r"]);
        assert!(named_in("REVOKE ALL ON SCHEMA s FROM PUBLIC").is_empty());
        assert!(named_in("ALTER DATABASE d SET work_mem TO '1MB'").is_empty());
    }
}
