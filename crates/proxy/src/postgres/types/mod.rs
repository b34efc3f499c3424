//! Gives each type one OID for all clients, whichever server they are on.
//!
//! Drivers remember OIDs, some across connections. A type keeps the OID that it had where the proxy
//! first saw its name, so nothing is translated until a second server is in use.

mod values;

use foldhash::{HashMap, HashSet};

pub use self::values::Column;
use crate::TypeIds;

/// Lower OIDs are the same on every server.
pub const FIRST_USER_OID: u32 = 16_384;
const RECORD: u32 = 2249;
const RECORD_ARRAY: u32 = 2287;
/// Flipped in a new type's OID if clients know another type by it. JDBC needs the top bit clear.
const ALIAS_BIT: u32 = 1 << 30;

/// Binary forms that hold the OIDs of their members' types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    Array,
    Record,
}

pub fn is_nested_or_custom(oid: u32) -> bool {
    oid >= FIRST_USER_OID || matches!(oid, RECORD | RECORD_ARRAY)
}

pub struct ServerType<'a> {
    pub oid: u32,
    pub name: &'a [u8],
    pub nesting: Option<Nesting>,
}

/// The OIDs that clients know.
#[derive(Default)]
pub struct Registry {
    by_name: HashMap<Vec<u8>, u32>,
    taken: HashSet<u32>,
}

impl Registry {
    /// Maps one server's types, and tells whether any was new to the clients.
    pub fn map<'a>(
        &mut self,
        types: impl Iterator<Item = ServerType<'a>>,
        previous: &TypeMap,
        complete: bool,
    ) -> (TypeMap, bool) {
        let mut map = if complete { TypeMap::default() } else { previous.clone() };
        let mut has_news = false;
        for ServerType { oid, name, nesting } in types {
            let named = self.by_name.get(name).copied();
            let before = previous.by_server_oid.get(&oid).map(|&(client, _)| client);
            // A type that was dropped and made again is another one, as it is without the proxy.
            let is_free_here =
                |client: &u32| previous.by_client_oid.get(client).is_none_or(|it| *it == oid);
            let client = named.filter(is_free_here).or(before).unwrap_or_else(|| self.claim(oid));
            if named != Some(client) {
                self.by_name.insert(name.to_vec(), client);
                has_news = true;
            }
            map.by_server_oid.insert(oid, (client, nesting));
            map.by_client_oid.insert(client, oid);
            map.translates |= client != oid;
        }
        map.taken = if map.translates { self.taken.clone() } else { HashSet::default() };
        (map, has_news)
    }

    pub fn merge(&mut self, known: &TypeIds) -> TypeIds {
        for (name, &oid) in known {
            if !self.by_name.contains_key(name.as_bytes()) && self.taken.insert(oid) {
                self.by_name.insert(name.clone().into_bytes(), oid);
            }
        }
        let own = self.by_name.iter().map(|(name, &oid)| (super::script::text(name), oid));
        own.chain(known.clone()).collect()
    }

    fn claim(&mut self, oid: u32) -> u32 {
        let mut candidates =
            std::iter::once(oid).chain((oid ^ ALIAS_BIT).max(FIRST_USER_OID)..u32::MAX);
        candidates.find(|&candidate| self.taken.insert(candidate)).unwrap_or(oid)
    }
}

/// One server's OIDs against the clients'.
#[derive(Clone, Default)]
pub struct TypeMap {
    by_server_oid: HashMap<u32, (u32, Option<Nesting>)>,
    by_client_oid: HashMap<u32, u32>,
    taken: HashSet<u32>,
    translates: bool,
}

impl TypeMap {
    pub fn translates(&self) -> bool {
        self.translates
    }

    pub fn knows(&self, server_oid: u32) -> bool {
        server_oid < FIRST_USER_OID || self.by_server_oid.contains_key(&server_oid)
    }

    /// A type too new to be in the map gets the OID that the registry is going to give it.
    pub fn to_client(&self, oid: u32) -> u32 {
        match self.by_server_oid.get(&oid) {
            Some(&(client, _)) => client,
            None if self.taken.contains(&oid) => oid ^ ALIAS_BIT,
            None => oid,
        }
    }

    pub fn to_server(&self, oid: u32) -> u32 {
        match self.by_client_oid.get(&oid) {
            Some(&server) => server,
            None if self.taken.contains(&(oid ^ ALIAS_BIT)) => oid ^ ALIAS_BIT,
            None => oid,
        }
    }

    fn nesting(&self, server_oid: u32) -> Option<Nesting> {
        match server_oid {
            RECORD => Some(Nesting::Record),
            RECORD_ARRAY => Some(Nesting::Array),
            _ => self.by_server_oid.get(&server_oid)?.1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(registry: &mut Registry, previous: &TypeMap, types: &[(u32, &str)]) -> TypeMap {
        let types = types.iter().map(|&(oid, name)| ServerType {
            oid,
            name: name.as_bytes(),
            nesting: None,
        });
        registry.map(types, previous, true).0
    }

    #[test]
    fn a_new_type_never_takes_an_oid_that_clients_know() {
        let mut registry = Registry::default();
        let first = map(&mut registry, &TypeMap::default(), &[(20_000, "mood"), (20_001, "size")]);
        let second = map(&mut registry, &TypeMap::default(), &[(19_000, "mood")]);
        assert!(!first.translates());
        assert_eq!((second.to_client(19_000), second.to_server(20_000)), (20_000, 19_000));

        let alias = second.to_client(20_001);
        assert_ne!(alias, 20_001);
        assert_eq!(second.to_server(alias), 20_001);
        let second = map(&mut registry, &second, &[(19_000, "mood"), (20_001, "colour")]);
        assert_eq!(second.to_client(20_001), alias);
    }

    #[test]
    fn renaming_or_recreating_a_type_starts_no_translation() {
        let mut registry = Registry::default();
        let before = map(&mut registry, &TypeMap::default(), &[(20_000, "mood")]);
        let after = map(&mut registry, &before, &[(20_000, "old_mood"), (20_001, "mood")]);
        assert!(!after.translates());
    }
}
