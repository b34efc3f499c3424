//! The limit: one binary `COPY FREEZE` pipe a core, with indexes and statistics afterwards.

use std::sync::Mutex;
use std::thread;

use segue_testkit::{Database, temp_folder};

use super::{PSQL, analyze, url};
use crate::arena::Arena;
use crate::digest::tables;

pub fn copy(arena: &Arena, source: &Database, target: &Database) {
    let (from, to) = (url(source), url(target));
    let folder = temp_folder();
    let schema = folder.path().join("schema").display().to_string();
    arena.shell(&format!(
        "pg_dump --schema-only --format=custom --file={schema} {from}
         pg_restore --section=pre-data --dbname={to} {schema}"
    ));

    let queue = Mutex::new(tables(source).into_iter());
    let next_table = || queue.lock().expect("the queue of tables").next();
    let pipe_tables = || {
        while let Some(table) = next_table() {
            arena.shell(&format!(
                "{PSQL} {from} -c 'COPY {table} TO STDOUT (FORMAT binary)' |
                 {PSQL} {to} --single-transaction -c 'TRUNCATE {table}' \
                     -c 'COPY {table} FROM STDIN (FORMAT binary, FREEZE)'"
            ));
        }
    };
    thread::scope(|scope| {
        for _ in 0..arena.cores {
            scope.spawn(pipe_tables);
        }
    });

    let jobs = arena.cores;
    arena.shell(&format!("pg_restore --section=post-data --jobs={jobs} --dbname={to} {schema}"));
    analyze(arena, target);
}
