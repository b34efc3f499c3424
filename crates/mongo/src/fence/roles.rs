//! Roles, and their stand-ins that lack the rights with which a write passes a validator.
//!
//! A stand-in is named after the role that it replaces, so the server holds all that undoing needs.

use bson::{Bson, doc};
use serde::Deserialize;

use super::KIND;
use crate::Mongo;
use crate::helpers::is_helper;
use crate::privileges::{ANY, Privilege};

pub const REMOVE: &str = "remove";
pub const BYPASS: &str = "bypassDocumentValidation";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct RoleName {
    pub role: String,
    pub db: String,
}

impl RoleName {
    pub fn to_bson(&self) -> Bson {
        doc! { "role": &self.role, "db": &self.db }.into()
    }

    /// Only a role of `admin` can hold privileges on any database.
    pub fn stand_in(&self, mongo: &Mongo) -> Self {
        Self { role: format!("{}{}.{}", prefix(mongo), self.db, self.role), db: "admin".to_owned() }
    }

    /// The role that this one replaces, if it is a stand-in of this fence.
    pub fn original(&self, mongo: &Mongo) -> Option<Self> {
        let rest = self.role.strip_prefix(&prefix(mongo)).filter(|_| self.db == "admin")?;
        rest.split_once('.').map(|(db, role)| Self { role: role.to_owned(), db: db.to_owned() })
    }
}

/// Names of databases have no dots.
fn prefix(mongo: &Mongo) -> String {
    format!("{}.{}.", mongo.helpers.name(KIND), mongo.name())
}

#[derive(Deserialize)]
pub struct Role {
    pub role: String,
    pub db: String,
    #[serde(rename = "inheritedPrivileges")]
    privileges: Vec<Privilege>,
    #[serde(rename = "inheritedAuthenticationRestrictions", default)]
    restrictions: Vec<Vec<Bson>>,
}

/// The collections that are closed.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub database: &'a str,
    pub collections: &'a [String],
}

impl Scope<'_> {
    fn is_reached_by(self, privilege: &Privilege) -> bool {
        self.collections.iter().any(|name| privilege.covers(self.database, name))
    }
}

impl Role {
    pub fn allows(&self, action: &str, scope: Scope<'_>) -> bool {
        self.privileges.iter().any(|it| it.has(action) && scope.is_reached_by(it))
    }

    /// The privileges of its stand-in, which keeps all rights on the database's `others`. `None` if
    /// no role can say that: privileges only add up, so "every database but one" cannot be granted.
    pub fn narrowed(&self, scope: Scope<'_>, others: &[&str]) -> Option<Vec<Privilege>> {
        // Two fences could not give back each other's stand-ins in any order.
        if is_helper(&self.role) || self.restrictions.iter().any(|it| !it.is_empty()) {
            return None;
        }
        let mut narrowed = Vec::new();
        for privilege in &self.privileges {
            let is_passing = privilege.has(REMOVE) || privilege.has(BYPASS);
            if !is_passing || !scope.is_reached_by(privilege) {
                narrowed.push(privilege.clone());
                continue;
            }
            let resource = privilege.resource.clone();
            if resource.get_str("db").ok()? == ANY || privilege.has("anyAction") {
                return None;
            }
            let (withdrawn, kept): (Vec<_>, Vec<_>) =
                privilege.actions.iter().cloned().partition(|it| it == REMOVE || it == BYPASS);
            for other in others.iter().filter(|it| privilege.covers(scope.database, it)) {
                let resource = doc! { "db": scope.database, "collection": *other };
                narrowed.push(Privilege { resource, actions: withdrawn.clone() });
            }
            narrowed.extend((!kept.is_empty()).then_some(Privilege { resource, actions: kept }));
        }
        Some(narrowed)
    }
}
