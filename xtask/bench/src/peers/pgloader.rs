//! pgloader, from `PATH`.

use std::process::Command;

use segue_testkit::{Database, temp_folder};

use super::analyze;
use crate::arena::Arena;

/// `schema` is the one that pgloader would put the tables in, unless that is `public`.
pub fn copy(arena: &Arena, from: &str, schema: Option<&str>, target: &Database) {
    let (folder, cores) = (temp_folder(), arena.cores);
    let script = folder.path().join("copy.load");
    let rename = schema.map(|schema| format!("ALTER SCHEMA '{schema}' RENAME TO 'public'"));
    let commands = format!(
        "LOAD DATABASE FROM {from} INTO {}
         WITH create tables, create indexes, reset sequences, on error stop,
              workers = {}, concurrency = 1, max parallel create index = {cores},
              batch rows = 25000, prefetch rows = 25000
         {};",
        target.url(),
        cores * 2,
        rename.unwrap_or_default()
    );
    std::fs::write(&script, commands).expect("write pgloader's commands");
    let mut pgloader = Command::new("pgloader");
    // With the default heap, collecting garbage takes much of its time.
    pgloader.args(["--dynamic-space-size", "8192", "--root-dir"]).arg(folder.path()).arg(script);
    arena.run(&mut pgloader);
    analyze(arena, target);
}
