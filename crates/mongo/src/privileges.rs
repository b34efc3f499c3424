//! What accounts and roles are allowed to do.

use bson::{Document, doc};
use serde::{Deserialize, Serialize};

use crate::Mongo;
use crate::error::Outcome;

/// As a database or a collection, it stands for all of them.
pub const ANY: &str = "";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Privilege {
    pub resource: Document,
    pub actions: Vec<String>,
}

impl Privilege {
    pub fn has(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own == action || own == "anyAction")
    }

    pub fn covers(&self, database: &str, collection: &str) -> bool {
        let fits = |part, name| self.resource.get_str(part).is_ok_and(|it| it == ANY || it == name);
        self.is_on("anyResource") || (fits("db", database) && fits("collection", collection))
    }

    fn is_on(&self, resource: &str) -> bool {
        self.resource.get_bool(resource).unwrap_or(false)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct UserName {
    pub user: String,
    pub db: String,
}

/// The account that Segue uses.
#[derive(Deserialize)]
pub struct Account {
    #[serde(rename = "authenticatedUsers")]
    users: Vec<UserName>,
    #[serde(rename = "authenticatedUserPrivileges", default)]
    privileges: Vec<Privilege>,
}

impl Account {
    /// `None` where nobody needs to log in, and everything is allowed.
    pub fn user(&self) -> Option<&UserName> {
        self.users.first()
    }

    pub fn may(&self, action: &str, database: &str, collection: &str) -> bool {
        self.has(action, |privilege| privilege.covers(database, collection))
    }

    pub fn may_on_server(&self, action: &str) -> bool {
        self.has(action, |privilege| privilege.is_on("cluster") || privilege.is_on("anyResource"))
    }

    fn has(&self, action: &str, applies: impl Fn(&Privilege) -> bool) -> bool {
        self.users.is_empty() || self.privileges.iter().any(|it| it.has(action) && applies(it))
    }
}

impl Mongo {
    pub(crate) async fn account(&self) -> Outcome<Account> {
        let status = self.run_admin(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
        Ok(bson::deserialize_from_document(status.get_document("authInfo")?.clone())?)
    }
}
