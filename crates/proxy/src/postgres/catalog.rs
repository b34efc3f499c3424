//! What the proxy knows of each server's catalog. It has no account of its own, so it reads that
//! through whichever client's connection is at hand.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use segue_core::Route;

use super::End;
use super::link::Link;
use super::routines::Routines;
use super::script::{Row, Script, text};
use super::types::{Nesting, Registry, ServerType, TypeMap};
use crate::{TypeIds, lock};

/// Returns no types if their digest is still `$1`. An array goes by its element's name, since its
/// own depends on the order of creation.
const TYPES: &str = "\
    WITH types AS (
        SELECT t.oid, t.typsend::text AS send,
            n.nspname || '.' || coalesce(e.typname || '[]', t.typname::text) AS name
        FROM pg_catalog.pg_type t
        JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
        LEFT JOIN pg_catalog.pg_type e ON e.oid = t.typelem AND e.typarray = t.oid
        WHERE t.oid >= 16384::pg_catalog.oid AND NOT pg_catalog.starts_with(n.nspname, 'pg_temp_')
    ), digest AS (
        SELECT coalesce(pg_catalog.sum(pg_catalog.hashtext(oid::text || name)), 0)::text AS value
        FROM types
    )
    SELECT 'digest', value, '', ''::bytea FROM digest
    UNION ALL SELECT 'type', oid::text, send, pg_catalog.convert_to(name, 'UTF8')
    FROM types WHERE (SELECT value FROM digest) <> $1";

const RELATIONS: &str = "\
    SELECT DISTINCT 'relation', pg_catalog.convert_to(relname, 'UTF8') FROM pg_catalog.pg_class
    WHERE oid >= 16384::pg_catalog.oid AND relkind <> 't' AND relpersistence <> 't'";
/// The client's own timeout must not end the reading of a large catalog.
const NO_TIMEOUT: &str = "SELECT pg_catalog.set_config('statement_timeout', '0', true)";
/// A new route does not repeat, inside the pause, the reading that its preparation has just done.
const RECENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Catalogs {
    registry: Mutex<Registry>,
    servers: Mutex<HashMap<String, Arc<Catalog>>>,
}

#[derive(Default)]
struct Catalog {
    facts: Mutex<Facts>,
    version: AtomicU64,
    /// One more than the newest route revision for which it was read.
    read_for: AtomicU64,
    read_at: Mutex<Option<Instant>>,
    /// Another server has shown types since, which this one may have got too.
    is_behind: AtomicBool,
    /// Locked while the server is being read.
    digest: tokio::sync::Mutex<Vec<u8>>,
}

#[derive(Clone, Default)]
struct Facts {
    types: Arc<TypeMap>,
    routines: Arc<Routines>,
    /// Read only for a route with scopes.
    relations: Arc<BTreeSet<String>>,
}

/// A connection's own copy, so that using it takes no lock.
pub struct View {
    catalog: Arc<Catalog>,
    facts: Facts,
    version: u64,
    real_oids: bool,
}

impl View {
    pub fn types(&self) -> &TypeMap {
        &self.facts.types
    }

    pub fn has_relation(&self, name: &str) -> bool {
        self.facts.relations.contains(name)
    }

    pub fn routines(&self) -> &Routines {
        &self.facts.routines
    }

    /// Has the server's catalog read again, if that was not done recently. Tells whether it will be.
    pub fn expire_if_old(&self) -> bool {
        lock(&self.catalog.read_at).take_if(|at| at.elapsed() > RECENT).is_some()
    }

    pub fn renew(&mut self) {
        let version = self.catalog.version.load(SeqCst);
        if version != self.version {
            (self.facts, self.version) = (lock(&self.catalog.facts).clone(), version);
            if self.real_oids {
                self.facts.types = Arc::default();
            }
        }
    }
}

impl Catalogs {
    pub fn view(&self, server: &str, real_oids: bool) -> View {
        let catalog = lock(&self.servers).entry(server.to_owned()).or_default().clone();
        View { catalog, facts: Facts::default(), version: 0, real_oids }
    }

    pub fn expire(&self) {
        lock(&self.servers).values().for_each(|catalog| *lock(&catalog.read_at) = None);
    }

    pub fn merge_type_ids(&self, known: &TypeIds) -> TypeIds {
        lock(&self.registry).merge(known)
    }

    /// The routines, on any server, that change settings under names that cannot be known.
    pub fn computing_routines(&self) -> BTreeSet<String> {
        let of = |catalog: &Arc<Catalog>| lock(&catalog.facts).routines.computing.clone();
        lock(&self.servers).values().flat_map(of).collect()
    }

    /// Reads the server's catalog, unless some session has done so for this revision of the route.
    pub async fn ensure(&self, link: &mut Link, route: &Route) -> Result<(), End> {
        let (catalog, revision) = (link.catalog.catalog.clone(), route.revision);
        let is_outdated =
            |at: Instant| catalog.read_for.load(SeqCst) <= revision && at.elapsed() > RECENT;
        let is_due = || lock(&catalog.read_at).is_none_or(is_outdated);
        if is_due() {
            let mut digest = catalog.digest.lock().await;
            if is_due() {
                catalog.is_behind.store(false, SeqCst);
                let mut script = Script::default();
                script.query(NO_TIMEOUT, &[]).query(TYPES, &[b""]).query(Routines::QUERY, &[]);
                if !route.scopes.is_empty() {
                    script.query(RELATIONS, &[]);
                }
                let rows = link.ask(&mut script, false).await?;
                let names =
                    rows.iter().filter(|row| row[0] == b"relation").map(|row| text(&row[1]));
                lock(&catalog.facts).relations = Arc::new(names.collect());
                lock(&catalog.facts).routines = Arc::new(Routines::new(&rows));
                *lock(&catalog.read_at) = Some(Instant::now());
                self.store_types(&catalog, &rows, &mut digest, true);
                catalog.read_for.fetch_max(revision.saturating_add(1), SeqCst);
            }
        }
        link.catalog.renew();
        Ok(())
    }

    /// Like [`Catalogs::ensure`], for a connection that is about to be used.
    pub async fn catch_up(&self, link: &mut Link, route: &Route) -> Result<(), End> {
        if link.catalog.catalog.is_behind.load(SeqCst) {
            *lock(&link.catalog.catalog.read_at) = None;
        }
        self.ensure(link, route).await
    }

    /// Reads the server's types again if they have changed.
    pub async fn recheck(&self, link: &mut Link, within_batch: bool) -> Result<(), End> {
        let catalog = link.catalog.catalog.clone();
        let mut digest = catalog.digest.lock().await;
        let rows = link.ask(Script::default().query(TYPES, &[&digest]), within_batch).await?;
        if rows.len() > 1 {
            self.store_types(&catalog, &rows, &mut digest, false);
        }
        link.catalog.renew();
        Ok(())
    }

    /// A session inside a transaction may see too little, so only a `complete` list removes types.
    fn store_types(
        &self,
        catalog: &Arc<Catalog>,
        rows: &[Row],
        digest: &mut Vec<u8>,
        complete: bool,
    ) {
        let types = rows.iter().filter(|row| row[0] == b"type").filter_map(|row| {
            let nesting = match row[2].rsplit(|&byte| byte == b'.').next() {
                Some(b"array_send") => Some(Nesting::Array),
                Some(b"record_send") => Some(Nesting::Record),
                _ => None,
            };
            Some(ServerType { oid: text(&row[1]).parse().ok()?, name: &row[3], nesting })
        });
        let mut facts = lock(&catalog.facts);
        let (map, has_news) = lock(&self.registry).map(types, &facts.types, complete);
        facts.types = Arc::new(map);
        drop(facts);
        catalog.version.fetch_add(1, SeqCst);
        if let Some(row) = rows.iter().find(|row| row[0] == b"digest") {
            digest.clone_from(&row[1]);
        }
        if has_news {
            let servers = lock(&self.servers);
            let others = servers.values().filter(|other| !Arc::ptr_eq(other, catalog));
            others.for_each(|other| other.is_behind.store(true, SeqCst));
        }
    }
}
