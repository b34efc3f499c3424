//! What users' routines do, which no client's statement shows.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::script::{Row, text};
use crate::sql::{Effects, Relations, Routine, Sql};

#[derive(Default)]
pub struct Routines {
    /// By name, for all routines of that name together.
    pub relations: HashMap<String, Relations>,
    /// The settings that any of them may change.
    pub settings: BTreeSet<String>,
    /// Those that change a setting for good, under a name that they compute.
    pub computing: BTreeSet<String>,
}

impl Routines {
    pub const QUERY: &str = "\
        SELECT 'routine', pg_catalog.convert_to(proname, 'UTF8'),
            pg_catalog.convert_to(pg_catalog.pg_get_functiondef(p.oid), 'UTF8')
        FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
        WHERE p.oid >= 16384::pg_catalog.oid AND lanname IN ('sql', 'plpgsql') AND p.oid NOT IN (
            SELECT objid FROM pg_catalog.pg_depend WHERE deptype = 'e' AND classid = 1255)";

    pub fn new(rows: &[Row]) -> Self {
        let mut routines = Self::default();
        for row in rows.iter().filter(|row| row[0] == b"routine" && !row[2].is_empty()) {
            let routine = Routine::of(Sql { text: &row[2], backslash_escapes: false });
            routines.relations.entry(text(&row[1])).or_default().add_routine(&routine);
            let effects = Effects::of_routine(&routine);
            if effects.computes_setting {
                routines.computing.insert(text(&row[1]));
            }
            routines.settings.extend(effects.settings);
        }
        routines
    }
}
