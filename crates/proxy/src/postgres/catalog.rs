//! What the proxy knows of each server's catalog. It has no account of its own, so it reads that
//! through whichever client's connection is at hand.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use segue_core::Route;

use super::End;
use super::link::Link;
use super::script::{Row, Script, text};
use super::types::{Nesting, Registry, ServerType, TypeMap};
use crate::lock;
use crate::sql::{Relations, Sql};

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

/// The settings that routines may change, which no client's statement shows.
const ROUTINE_SETTINGS: &str = r"
    SELECT DISTINCT 'setting', name FROM (
        SELECT pg_catalog.lower((pg_catalog.regexp_matches(prosrc,
            $$(?:set_config\s*\(\s*'+|(?:^|;|'|\m(?:begin|then|else|loop))\s*set\s+(?:session\s+)?)([a-z0-9_.]+)$$,
            'gi'))[1]) AS name
        FROM pg_catalog.pg_proc WHERE oid >= 16384::pg_catalog.oid
    ) AS named
    WHERE name LIKE '%.%' OR pg_catalog.current_setting(name, true) IS NOT NULL";

/// The routines whose calls have to go where their tables are.
const ROUTINES: &str = "\
    SELECT 'routine', pg_catalog.convert_to(proname, 'UTF8'),
        pg_catalog.convert_to(pg_catalog.pg_get_functiondef(p.oid), 'UTF8')
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384::pg_catalog.oid AND lanname IN ('sql', 'plpgsql') AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_depend WHERE objid = p.oid AND deptype = 'e')";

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
    /// Another server has shown types since, which this one may have got too.
    is_behind: AtomicBool,
    /// Locked while the server is being read.
    digest: tokio::sync::Mutex<Vec<u8>>,
}

#[derive(Clone, Default)]
struct Facts {
    types: Arc<TypeMap>,
    routine_settings: Arc<[String]>,
    /// By name. Read only for a route with scopes.
    routines: Arc<HashMap<String, Relations>>,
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

    pub fn routine_settings(&self) -> &[String] {
        &self.facts.routine_settings
    }

    pub fn routine(&self, name: &str) -> Option<&Relations> {
        self.facts.routines.get(name)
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
        lock(&self.servers).values().for_each(|catalog| catalog.read_for.store(0, SeqCst));
    }

    /// Reads the server's catalog, unless some session has done so for this revision of the route.
    pub async fn ensure(&self, link: &mut Link, route: &Route) -> Result<(), End> {
        let (catalog, revision) = (link.catalog.catalog.clone(), route.revision);
        let is_due = || catalog.read_for.load(SeqCst) <= revision;
        if is_due() {
            let mut digest = catalog.digest.lock().await;
            if is_due() {
                catalog.is_behind.store(false, SeqCst);
                let mut script = Script::default();
                script.query(TYPES, &[b""]).query(ROUTINE_SETTINGS, &[]);
                if !route.scopes.is_empty() {
                    script.query(ROUTINES, &[]);
                }
                let rows = link.ask(&mut script, false).await?;
                lock(&catalog.facts).routines = Arc::new(routines(&rows));
                let names = rows.iter().filter(|row| row[0] == b"setting").map(|row| text(&row[1]));
                lock(&catalog.facts).routine_settings = names.collect();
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
            link.catalog.catalog.read_for.store(0, SeqCst);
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

fn routines(rows: &[Row]) -> HashMap<String, Relations> {
    let mut routines = HashMap::<_, Relations>::default();
    for row in rows.iter().filter(|row| row[0] == b"routine") {
        let definition = Sql { text: &row[2], backslash_escapes: false };
        routines.entry(text(&row[1])).or_default().add_routine(definition);
    }
    routines
}
