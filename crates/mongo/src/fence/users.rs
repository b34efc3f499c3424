//! Takes from other users the rights that pass a validator, and gives them back.
//!
//! A user is granted one role before losing the other, so that reading never fails.

use std::collections::{BTreeMap, BTreeSet};

use bson::{Document, doc};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::roles::{BYPASS, REMOVE, Role, RoleName, Scope};
use crate::Mongo;
use crate::catalog::Collection;
use crate::error::{Outcome, tolerate};
use crate::privileges::{ANY, Account, Privilege};

const USER_NOT_FOUND: i32 = 11;
const ROLE_NOT_FOUND: i32 = 31;

#[derive(Clone, Deserialize)]
struct User {
    user: String,
    db: String,
    roles: Vec<RoleName>,
}

/// What it takes to keep other users from writing.
#[derive(Default)]
pub struct Survey {
    /// For each role to replace, its stand-in's privileges and the users who still hold it.
    replacements: BTreeMap<RoleName, (Vec<Privilege>, Vec<User>)>,
    /// Describes the users with a role that no stand-in can replace.
    pub unrestrained: Vec<String>,
}

/// Users of any database can have rights on this one.
pub fn may_administer(account: &Account) -> bool {
    let actions = ["viewUser", "viewRole", "createRole", "dropRole", "grantRole", "revokeRole"];
    account.user().is_some() && actions.iter().all(|action| account.may(action, ANY, ANY))
}

async fn list<T: DeserializeOwned>(mongo: &Mongo, command: Document, of: &str) -> Outcome<Vec<T>> {
    let listed = mongo.run_admin(command).await?.remove(of).unwrap_or_default();
    Ok(bson::deserialize_from_bson(listed)?)
}

async fn all_users(mongo: &Mongo) -> Outcome<Vec<User>> {
    list(mongo, doc! { "usersInfo": { "forAllDBs": true } }, "users").await
}

/// `others` are the collections on which everybody keeps their rights.
pub async fn survey(
    mongo: &Mongo,
    account: &Account,
    names: &[String],
    others: &[&str],
) -> Outcome<Survey> {
    let mut users = all_users(mongo).await?;
    users.retain(|it| account.user().is_none_or(|own| (&own.user, &own.db) != (&it.user, &it.db)));
    let original = |name: &RoleName| name.original(mongo).unwrap_or_else(|| name.clone());
    let held: BTreeSet<_> = users.iter().flat_map(|user| &user.roles).map(original).collect();
    if held.is_empty() {
        return Ok(Survey::default());
    }
    let held: Vec<_> = held.iter().map(RoleName::to_bson).collect();
    let ask =
        doc! { "rolesInfo": held, "showPrivileges": true, "showAuthenticationRestrictions": true };
    let roles: BTreeMap<_, _> = (list::<Role>(mongo, ask, "roles").await?.into_iter())
        .map(|role| (RoleName { role: role.role.clone(), db: role.db.clone() }, role))
        .collect();

    let (scope, mut survey) =
        (Scope { database: mongo.name(), collections: names }, Survey::default());
    for user in &users {
        let own: Vec<_> =
            user.roles.iter().filter_map(|it| roles.get_key_value(&original(it))).collect();
        let may = |action| own.iter().any(|(_, role)| role.allows(action, scope));
        let writes = may("insert") || may("update");
        let mut unreplaced = None;
        for (name, role) in &own {
            if !(role.allows(REMOVE, scope) || writes && role.allows(BYPASS, scope)) {
                continue;
            }
            let Some(privileges) = role.narrowed(scope, others) else {
                unreplaced.get_or_insert(&name.role);
                continue;
            };
            let replacement = survey.replacements.entry((*name).clone());
            let (_, holders) = replacement.or_insert((privileges, Vec::new()));
            holders.extend(user.roles.contains(name).then(|| user.clone()));
        }
        let describe = |role| format!("{}@{} (role {role})", user.user, user.db);
        survey.unrestrained.extend(unreplaced.map(describe));
    }
    Ok(survey)
}

pub async fn restrain(
    mongo: &Mongo,
    account: &Account,
    names: &[String],
    collections: &[Collection],
) -> Outcome<()> {
    if !may_administer(account) {
        return Ok(());
    }
    let others = collections.iter().filter(|it| it.is_users() && !names.contains(&it.name));
    let others: Vec<_> = others.map(|it| it.name.as_str()).collect();
    for (name, (privileges, holders)) in survey(mongo, account, names, &others).await?.replacements
    {
        let (stand_in, privileges) = (name.stand_in(mongo), bson::serialize_to_bson(&privileges)?);
        let define = |verb: &str| {
            mongo.run_admin(doc! { verb: &stand_in.role, "privileges": &privileges, "roles": [] })
        };
        if tolerate(define("updateRole").await, ROLE_NOT_FOUND)?.is_none() {
            define("createRole").await?;
        }
        for user in &holders {
            change_roles(mongo, "grantRolesToUser", user, &stand_in).await?;
            change_roles(mongo, "revokeRolesFromUser", user, &name).await?;
        }
    }
    Ok(())
}

pub async fn release(mongo: &Mongo) -> Outcome<()> {
    if !may_administer(&mongo.account().await?) {
        return Ok(());
    }
    for stand_in in list::<RoleName>(mongo, doc! { "rolesInfo": 1 }, "roles").await? {
        let Some(original) = stand_in.original(mongo) else { continue };
        for user in all_users(mongo).await?.iter().filter(|it| it.roles.contains(&stand_in)) {
            let granted = change_roles(mongo, "grantRolesToUser", user, &original).await;
            tolerate(granted, ROLE_NOT_FOUND)?;
        }
        // This takes it from its holders too.
        tolerate(mongo.run_admin(doc! { "dropRole": &stand_in.role }).await, ROLE_NOT_FOUND)?;
    }
    Ok(())
}

async fn change_roles(mongo: &Mongo, verb: &str, user: &User, role: &RoleName) -> Outcome<()> {
    let command = doc! { verb: &user.user, "roles": [role.to_bson()] };
    tolerate(mongo.run_in(&user.db, command).await, USER_NOT_FOUND).map(drop)
}
