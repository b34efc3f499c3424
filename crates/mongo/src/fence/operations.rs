//! What other clients are doing on the server.

use std::time::{Duration, Instant};

use bson::{Bson, Document, doc};
use segue_core::Error;

use super::stored;
use crate::Mongo;
use crate::error::Outcome;
use crate::privileges::Account;
use crate::session::APPLICATION;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MOST_OPERATIONS: i32 = 100_000;

pub fn may_watch(account: &Account) -> bool {
    account.may_on_server("inprog")
}

async fn current(mongo: &Mongo, options: Document, filter: Document) -> Outcome<Vec<Document>> {
    let pipeline = vec![
        doc! { "$currentOp": options },
        doc! { "$match": filter },
        doc! { "$project": { "opid": 1, "client": 1, "appName": 1 } },
    ];
    let cursor = doc! { "batchSize": MOST_OPERATIONS };
    let reply = mongo.run_admin(doc! { "aggregate": 1, "pipeline": pipeline, "cursor": cursor });
    let found = reply.await?.get_document("cursor")?.get_array("firstBatch")?.clone();
    Ok(found.iter().filter_map(Bson::as_document).cloned().collect())
}

fn describe(operation: &Document) -> String {
    let client = operation.get_str("client").unwrap_or("an unknown address");
    match operation.get_str("appName") {
        Ok(name) if !name.is_empty() => format!("{name:?} at {client}"),
        _ => format!("a client at {client}"),
    }
}

/// Matches the running writes to these collections that a validator may not stop.
fn is_passing(mongo: &Mongo, names: &[String]) -> Document {
    let names = names.iter().map(String::as_str).chain(["$cmd"]);
    let namespaces: Vec<_> = names.map(|name| format!("{}.{name}", mongo.name())).collect();
    let commands = ["delete", "findAndModify", "findandmodify", "bypassDocumentValidation"];
    let mut kinds =
        commands.map(|it| doc! { format!("command.{it}"): { "$exists": true } }).to_vec();
    kinds.push(doc! { "op": { "$in": ["remove", "update", "insert"] } });
    doc! { "$or": [
        { "ns": { "$in": namespaces.clone() }, "$or": kinds },
        { "command.nsInfo.ns": { "$in": namespaces } },
    ] }
}

/// Rights are checked when a command begins, and a long delete lets `collMod` pass between two
/// documents, so neither stops one that is running.
pub async fn wait_for_running(
    mongo: &Mongo,
    account: &Account,
    names: &[String],
    wait: Duration,
) -> Outcome<()> {
    if !may_watch(account) {
        return Ok(());
    }
    let (began, mut filter) = (Instant::now(), is_passing(mongo, names));
    loop {
        let running = current(mongo, doc! { "allUsers": true }, filter).await?;
        let ids: Vec<_> = running.iter().filter_map(|it| it.get("opid").cloned()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        if began.elapsed() > wait {
            let (role, client) = (mongo.role, describe(&running[0]));
            let cause = format!("a write of {client} is still running on the {role}");
            return Err(Error::transient(cause).into());
        }
        filter = doc! { "opid": { "$in": ids } };
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The server does not say which collections a transaction has used, so all are listed.
pub async fn describe_writers(mongo: &Mongo) -> Outcome<Vec<String>> {
    let (account, stored) = tokio::try_join!(mongo.account(), stored::load(mongo))?;
    let running = is_passing(mongo, &stored.map(|it| it.collections).unwrap_or_default());
    let filter = doc! {
        "appName": { "$ne": application(mongo) },
        "$or": [{ "transaction": { "$exists": true } }, running],
    };
    let found = current(mongo, doc! { "allUsers": may_watch(&account) }, filter).await?;
    Ok(found.iter().map(describe).collect())
}

/// Describes a connection that has logged in with Segue's account and is not Segue's.
pub async fn sharer_of_account(mongo: &Mongo) -> Outcome<Option<String>> {
    let options = doc! { "idleConnections": true, "idleSessions": false };
    let found = current(mongo, options, doc! { "appName": { "$ne": application(mongo) } }).await?;
    Ok(found.first().map(describe))
}

fn application(mongo: &Mongo) -> &str {
    mongo.address.settings.app_name.as_deref().unwrap_or(APPLICATION)
}
