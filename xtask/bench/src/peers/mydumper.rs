//! mydumper and myloader, from `PATH`. myloader leaves its rows out of the target's binary log.

use std::process::Command;

use segue_testkit::mysql::{Account, Database};
use segue_testkit::temp_folder;

use crate::arena::Arena;

pub fn copy(arena: &Arena, source: &Database, target: &Database) {
    let folder = temp_folder();
    let program = |name: &str, database: &Database| {
        let mut command = Command::new(name);
        command.args(["--host=127.0.0.1", "--user=root", "--password", Account::Root.password()]);
        command.args([
            "--port",
            &database.server().port().to_string(),
            "--database",
            database.name(),
        ]);
        command.arg(format!("--threads={}", arena.cores * 2));
        command
    };
    let mut dump = program("mydumper", source);
    arena.run(
        dump.args(["--rows=250000", "--trx-consistency-only", "--outputdir"]).arg(folder.path()),
    );
    arena.run(program("myloader", target).arg("--directory").arg(folder.path()));
}
