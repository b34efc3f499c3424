//! Holds one side's clients for the moment that a connector needs to lock a table.

use std::time::Duration;

use async_trait::async_trait;
use segue_core::{Lull, Role};

use super::membership::Membership;
use super::proxies::{Proxies, ProxyRequest};
use super::routes::StoredRoute;
use crate::stored::Stored;

/// For open transactions to end. Traffic flows for as long between tries.
const WAITS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

pub struct ProxyLull {
    pub stored: Stored,
    pub role: Role,
}

#[async_trait]
impl Lull for ProxyLull {
    async fn begin(&self) -> Option<Box<dyn Send>> {
        let membership = self.stored.get::<Membership>().await.ok()??;
        let route =
            StoredRoute { store: self.stored.store.clone(), name: membership.route.clone() };
        let proxies = Proxies::registered(&route).await.ok().filter(|it| !it.is_empty())?;
        let now = route.read().await.ok()?;
        // A proxy holds the clients that another route would send elsewhere.
        let mut next = now.clone();
        let [here, there] = [self.role, self.role.other()].map(|role| membership.database(role));
        membership
            .placements(&mut next)
            .filter(|it| it.primary == here)
            .for_each(|it| it.primary = there);
        for wait in WAITS.into_iter().filter(|_| next != now) {
            let request = ProxyRequest::Lull { next: next.clone(), wait };
            if let (holds, Ok(())) = proxies.hold(&request, wait).await {
                return Some(Box::new(holds));
            }
            tokio::time::sleep(wait).await;
        }
        None
    }
}
