//! Whether writes would still pass the closed fence.

use bson::doc;

use super::{operations, stored, users, validator};
use crate::Mongo;
use crate::error::Outcome;

const MOST_USERS_SHOWN: usize = 5;

pub async fn find(mongo: &Mongo) -> Outcome<Option<String>> {
    let (account, stored) = tokio::try_join!(mongo.account(), stored::load(mongo))?;
    let names = stored.map(|it| it.collections).unwrap_or_default();
    if let Some(name) = names.iter().find(|name| !validator::may_set(mongo, &account, name)) {
        return Ok(Some(format!(
            "writes to {name} would pass, because the account lacks the role dbAdmin"
        )));
    }
    let cause = if account.user().is_none() || !enforces_access(mongo).await? {
        "the server has no access control".to_owned()
    } else if !users::may_administer(&account) || !operations::may_watch(&account) {
        "the account lacks the role userAdminAnyDatabase or clusterMonitor".to_owned()
    } else if let Some(client) = operations::sharer_of_account(mongo).await? {
        format!("{client} uses the same account as Segue")
    } else {
        let mut users = users::survey(mongo, &account, &names, &[]).await?.unrestrained;
        if users.is_empty() {
            return Ok(None);
        }
        if users.len() > MOST_USERS_SHOWN {
            let more = users.drain(MOST_USERS_SHOWN..).count();
            users.push(format!("and {more} more"));
        }
        format!("Segue cannot narrow the rights of {}", users.join(", "))
    };
    Ok(Some(format!("deletes, and writes that bypass validation, would pass, because {cause}")))
}

/// Users can log in to a server that checks nothing. One that hides its options is a managed one.
async fn enforces_access(mongo: &Mongo) -> Outcome<bool> {
    let options = match mongo.run_admin(doc! { "getCmdLineOpts": 1 }).await {
        Err(fault) if !fault.error.is_transient() => return Ok(true),
        options => options?,
    };
    let Ok(security) = options.get_document("parsed")?.get_document("security") else {
        return Ok(false);
    };
    let is_on = security.get_str("authorization").is_ok_and(|it| it == "enabled")
        || ["keyFile", "clusterAuthMode"].iter().any(|it| security.contains_key(it));
    Ok(is_on && !security.get_bool("transitionToAuth").unwrap_or(false))
}
