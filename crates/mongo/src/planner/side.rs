//! The checks that need no other side.

use segue_core::findings::{blocker, from_error};
use segue_core::{
    Catalog, Database, Examination, Finding, Job, Result, Role, TableName, shell_word,
};

use crate::Mongo;
use crate::catalog::Collection;
use crate::privileges::ANY;

/// That of MongoDB 6.0.
const OLDEST_WIRE_VERSION: i32 = 17;
const REPLICA_SET: &str =
    "restart it with --replSet rs0 and run rs.initiate(); one member is enough";
const READING: [&str; 4] = ["find", "listCollections", "listIndexes", "collStats"];
const WRITING: [&str; 7] = [
    "insert",
    "update",
    "remove",
    "createCollection",
    "createIndex",
    "dropCollection",
    "bypassDocumentValidation",
];

pub async fn examine(database: &Mongo, job: Job) -> Result<Examination> {
    let role = database.role;
    let unusable = |finding| Ok(Examination { findings: vec![finding], ..Examination::default() });
    let reached = async { Ok((database.server().await?, database.exists().await?)) };
    let (server, exists) = match reached.await {
        Ok(reached) => reached,
        Err(error) => {
            return unusable(from_error(format!("connect:{role}"), error, "check the URL"));
        }
    };
    if server.wire_version < OLDEST_WIRE_VERSION {
        let message = format!("the {role} is older than MongoDB 6.0");
        return unusable(blocker(format!("version:{role}"), message, "upgrade it first"));
    }
    if server.is_sharded {
        let message = format!("the {role} is a sharded cluster, and Segue supports replica sets");
        let remedy = "use a replica set, or move this database with MongoDB's own tools";
        return unusable(blocker(format!("sharded:{role}"), message, remedy));
    }
    if role == Role::Source && !exists {
        let message = format!("{} has no collections", database.address());
        return unusable(blocker("connect:source", message, "check the database's name"));
    }
    if let Some(finding) = lacking(database, &READING, "read", "read").await? {
        return unusable(finding);
    }
    let mut findings = Vec::new();
    match (role, job) {
        (Role::Source, Job::Copy) if server.replica_set.is_none() => {
            findings.push(Finding::choice(
                "no-snapshot",
                "the source is a standalone server, which cannot show one instant",
                REPLICA_SET,
                "copy it as it is read, which is exact only if nothing writes meanwhile",
            ));
        }
        (_, Job::Move) => findings.extend(check_streaming(database).await?),
        _ => {}
    }
    match role {
        Role::Source => findings.extend(uncarried(database).await?),
        Role::Target => findings.extend(check_writing(database).await?),
    }
    Ok(Examination { findings, usable: true, exists })
}

pub async fn check_streaming(database: &Mongo) -> Result<Vec<Finding>> {
    let role = database.role;
    if database.server().await?.replica_set.is_none() {
        let message = format!("the {role} is a standalone server, which has no change streams");
        return Ok(vec![blocker(format!("replica-set:{role}"), message, REPLICA_SET)]);
    }
    Ok(lacking(database, &["changeStream"], "follow", "read").await?.into_iter().collect())
}

pub async fn check_writing(database: &Mongo) -> Result<Vec<Finding>> {
    Ok(lacking(database, &WRITING, "write", "readWrite dbAdmin").await?.into_iter().collect())
}

/// `roles` are the built-in ones that allow `actions`.
async fn lacking(
    database: &Mongo,
    actions: &[&str],
    purpose: &str,
    roles: &str,
) -> Result<Option<Finding>> {
    let (account, name, role) = (database.account().await?, database.name(), database.role);
    let mut missing = actions.to_vec();
    missing.retain(|action| !account.may(action, name, ANY));
    let grant = |it: &str| format!("{{role: {it:?}, db: {name:?}}}");
    let roles = roles.split(' ').map(grant).collect::<Vec<_>>().join(", ");
    Ok((!missing.is_empty()).then(|| {
        blocker(
            format!("{purpose}-rights:{role}"),
            format!("the {role}'s account lacks {} on the database {name}", missing.join(", ")),
            format!("in the account's own database: db.grantRolesToUser(USER, [{roles}])"),
        )
    }))
}

/// The finding for a collection that Segue cannot carry.
pub fn unfit(collection: &Collection) -> Option<Finding> {
    let has = |option| collection.options.contains_key(option);
    let (id, why) = if collection.kind == "timeseries" {
        ("time-series", "is a time series, which has neither a unique _id nor a change stream")
    } else if has("encryptedFields") {
        ("encrypted", "has Queryable Encryption, which only a client with its keys can write")
    } else if collection.options.get_bool("capped").unwrap_or(false) {
        (
            "capped",
            "is capped, so it can be neither read in a snapshot nor written in a transaction",
        )
    } else {
        return None;
    };
    let name = collection.table_name();
    let word = shell_word(&name.to_string());
    let remedy = format!("leave it out with --exclude-tables {word}, and carry it with mongodump");
    Some(blocker(format!("{id}:{name}"), format!("{name} {why}"), remedy))
}

async fn uncarried(source: &Mongo) -> Result<Vec<Finding>> {
    let all = source.list_collections().await?;
    let users = || all.iter().filter(|it| it.is_users());
    let names: Vec<TableName> = users().map(Collection::table_name).collect();
    let mistakes = source.selection.mistakes(&names).into_iter();
    let mut findings: Vec<_> = mistakes.map(|it| from_error("selection", it, "")).collect();
    let selected = users().filter(|it| source.selection.includes([&it.table_name()]));
    findings.extend(selected.filter_map(unfit));
    if !source.selection.lists_tables() && all.iter().any(|it| it.name == "system.js") {
        let has_functions = source.has_documents("system.js").await?;
        findings.extend(has_functions.then(|| {
            Finding::choice(
                "stored-functions",
                "the source has functions in system.js, which Segue does not carry",
                "move them into the application",
                "leave them behind",
            )
        }));
    }
    Ok(findings)
}
