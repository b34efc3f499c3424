//! A workflow's part in a route.

use segue_core::{
    DatabaseId, Error, Placement, Result, Role, Route, RouteDatabase, Scope, WorkflowName,
};
use segue_engine::Workflow;
use serde::{Deserialize, Serialize};

use super::proxies::Proxies;
use super::routes::{StoredRoute, served_database};
use crate::stored::{Entry, Spec, Stored};

/// What a workflow switches, in which route.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub route: WorkflowName,
    /// Of the source and the target.
    databases: [DatabaseId; 2],
    moves_rest: bool,
    scopes: Vec<WorkflowName>,
}

impl Entry for Membership {
    const KEY: &'static str = "membership";
}

impl Membership {
    /// Joins the route that serves the source, or the one that the spec names, or else a new one.
    /// Joining again brings the replicas and the selected relations up to date.
    pub async fn join(stored: &Stored, workflow: &Workflow, spec: &Spec) -> Result<Self> {
        let urls = [workflow.source.client_url(), workflow.target.client_url()];
        let earlier = stored.get::<Self>().await?;
        let serving = StoredRoute::serving(&stored.store, &urls[0]).await?.map(|route| route.name);
        let name = earlier.as_ref().map(|earlier| earlier.route.clone());
        let name = name.or(spec.route.clone()).or(serving).unwrap_or(stored.name.clone());
        let route = StoredRoute { store: stored.store.clone(), name };
        let relations = match workflow.selection.is_everything() {
            true => None,
            false => Some(workflow.source.relation_names().await?),
        };
        let unused = Proxies::registered(&route).await?.is_empty();
        let replicas = spec.client_replicas()?;

        let mut joined = None;
        let change = |before: Option<Route>| {
            let mut route = before.unwrap_or_else(|| Route::to(urls[0].clone()));
            let membership = match &earlier {
                Some(earlier) => earlier.clone(),
                None => Self::enter(&mut route, stored, spec, &urls, unused)?,
            };
            for (id, replicas) in membership.databases.into_iter().zip(&replicas) {
                if !replicas.is_empty() {
                    route.databases[id].replicas = replicas.clone();
                }
            }
            if let Some(relations) = &relations {
                for scope in &mut route.scopes {
                    scope.relations.retain(|relation| !relations.contains(relation));
                }
                let own = route.scopes.iter_mut().find(|scope| scope.workflow == stored.name);
                own.into_iter().for_each(|own| own.relations.extend(relations.iter().cloned()));
            }
            joined = Some(membership);
            Ok(route)
        };
        route.update(change).await?;
        let membership = Self { route: route.name, ..joined.expect("the change has run") };
        stored.put(&membership).await?;
        Ok(membership)
    }

    fn enter(
        route: &mut Route,
        stored: &Stored,
        spec: &Spec,
        urls: &[String; 2],
        unused: bool,
    ) -> Result<Self> {
        let database_name =
            |url: &str| url.split('?').next()?.rsplit('/').next().map(str::to_owned);
        let source = match served_database(route, &urls[0]) {
            Some(source) => source,
            // The user has said that this route leads to the source, by whatever address.
            None if spec.route.is_some()
                && database_name(&route.databases[route.rest.primary].url)
                    == database_name(&urls[0]) =>
            {
                route.rest.primary
            }
            None if spec.route.is_none() && unused => {
                *route = Route { revision: route.revision, ..Route::to(urls[0].clone()) };
                0
            }
            None => {
                let name = spec.route.as_ref().unwrap_or(&stored.name);
                return Err(Error::failed(format!(
                    "route {name} serves another database than the source"
                ))
                .hint("name another route with --route"));
            }
        };
        route.databases.push(RouteDatabase { url: urls[1].clone(), replicas: Vec::new() });
        let whole = spec.selection.is_everything();
        let scopes = if whole {
            let here = route.scopes.iter().filter(|scope| scope.placement.primary == source);
            here.map(|scope| scope.workflow.clone()).collect()
        } else {
            let (workflow, placement) = (stored.name.clone(), Placement::all_on(source));
            route.scopes.retain(|scope| scope.workflow != workflow);
            route.scopes.push(Scope { workflow, relations: Default::default(), placement });
            vec![stored.name.clone()]
        };
        Ok(Self {
            route: stored.name.clone(),
            databases: [source, route.databases.len() - 1],
            moves_rest: whole && route.rest.primary == source,
            scopes,
        })
    }

    pub fn database(&self, role: Role) -> DatabaseId {
        self.databases[role as usize]
    }

    pub fn placements<'a>(&self, route: &'a mut Route) -> impl Iterator<Item = &'a mut Placement> {
        let scopes = route.scopes.iter_mut().filter(|scope| self.scopes.contains(&scope.workflow));
        let rest = self.moves_rest.then_some(&mut route.rest);
        rest.into_iter().chain(scopes.map(|scope| &mut scope.placement))
    }

    /// Takes out of the route what an aborted workflow put in.
    pub async fn leave(stored: &Stored) -> Result<()> {
        let Some(membership) = stored.get::<Self>().await? else { return Ok(()) };
        let route = StoredRoute { store: stored.store.clone(), name: membership.route };
        let current = route.read().await?;
        let change = |before: Option<Route>| {
            let mut route = before.unwrap_or_else(|| current.clone());
            let rest = route.rest.clone();
            route.scopes.retain(|scope| scope.workflow != stored.name || scope.placement != rest);
            Ok(route)
        };
        route.update(change).await?;
        stored.delete::<Self>().await
    }
}
