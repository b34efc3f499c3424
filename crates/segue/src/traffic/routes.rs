//! Routes in the control store.

use segue_control::Store;
use segue_core::{DatabaseId, Error, Result, Route, WorkflowName};
use segue_proxy::TypeIds;

use super::proxies::Proxies;
use crate::stored::control_error;

const KEY: &str = "route";
/// Keeps routes apart from workflows, whose names cannot hold a slash.
const OWNER_PREFIX: &str = "route/";
const TYPE_IDS_KEY: &str = "type_ids";

#[derive(Clone)]
pub struct StoredRoute {
    pub store: Store,
    pub name: WorkflowName,
}

impl StoredRoute {
    fn owner(&self) -> String {
        format!("{OWNER_PREFIX}{}", self.name)
    }

    pub async fn get(&self) -> Result<Option<Route>> {
        self.store.get(&self.owner(), KEY).await.map_err(control_error)
    }

    pub async fn read(&self) -> Result<Route> {
        self.get().await?.ok_or_else(|| {
            Error::failed(format!("there is no route {}", self.name))
                .hint("create it by giving the proxy --upstream URL")
        })
    }

    /// The route that sends some traffic to the database at `url`.
    pub async fn serving(store: &Store, url: &str) -> Result<Option<Self>> {
        for owner in store.workflows(KEY).await.map_err(control_error)? {
            let Some(name) = owner.strip_prefix(OWNER_PREFIX) else { continue };
            let stored = Self { store: store.clone(), name: name.parse()? };
            if served_database(&stored.read().await?, url).is_some() {
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }

    /// Changes the route, and tells its proxies.
    pub async fn update(
        &self,
        mut change: impl FnMut(Option<Route>) -> Result<Route>,
    ) -> Result<()> {
        loop {
            let before = self.get().await?;
            if let Some(route) = self.replace(before.as_ref(), change(before.clone())?).await? {
                Proxies::registered(self).await?.announce(&route, None).await;
                return Ok(());
            }
        }
    }

    /// Returns the route as it is stored, or `None` if another process has changed it meanwhile.
    pub async fn replace(&self, before: Option<&Route>, mut route: Route) -> Result<Option<Route>> {
        if before == Some(&route) {
            return Ok(Some(route));
        }
        route.revision = before.map_or(0, |before| before.revision) + 1;
        let replaced = self.store.replace(&self.owner(), KEY, before, &route).await;
        Ok(replaced.map_err(control_error)?.then_some(route))
    }

    /// Pools what proxies know of the ids under which clients have met types.
    pub async fn share_type_ids(&self, merge: impl Fn(&TypeIds) -> TypeIds) -> Result<()> {
        let (store, owner) = (&self.store, self.owner());
        loop {
            let before = store.get(&owner, TYPE_IDS_KEY).await.map_err(control_error)?;
            let merged = merge(before.as_ref().unwrap_or(&TypeIds::new()));
            let replace = store.replace(&owner, TYPE_IDS_KEY, before.as_ref(), &merged);
            if before.as_ref() == Some(&merged) || replace.await.map_err(control_error)? {
                return Ok(());
            }
        }
    }
}

/// Compares servers and database names, whatever the connection settings.
pub fn same_database(a: &str, b: &str) -> bool {
    a.split('?').next() == b.split('?').next()
}

pub fn served_database(route: &Route, url: &str) -> Option<DatabaseId> {
    let mut primaries = route.placements().map(|placement| placement.primary);
    primaries.find(|id| same_database(&route.databases[*id].url, url))
}
