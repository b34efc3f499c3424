//! What a user would pick instead of Segue. Peers get the superuser, which some of them need.

pub mod migrator;
pub mod mydumper;
pub mod pgcopydb;
pub mod pgloader;
pub mod pipes;
pub mod replica;
pub mod scripted_switch;
pub mod subscription;

use segue_testkit::{Database, Role};

use crate::arena::Arena;

const PSQL: &str = "psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1";

fn url(database: &Database) -> String {
    database.url_as(Role::Superuser)
}

pub fn analyze(arena: &Arena, target: &Database) {
    let tables = crate::digest::tables(target).join(" --table=");
    let (jobs, url) = (arena.cores, url(target));
    arena.shell(&format!("vacuumdb --analyze-only --jobs={jobs} --table={tables} --dbname={url}"));
}
