//! The servers for the MySQL jobs. They run MariaDB, which every peer can log in to.

use segue_testkit::mysql::{Database, Flavour, Server};
use segue_testkit::{AnyDatabase, system_program};

/// `None`, and a note, if MariaDB or one of the `peers` is not installed.
pub fn servers<const N: usize>(peers: &[&str]) -> Option<[Server; N]> {
    let start = |()| {
        (Server::builder(Flavour::MariaDb).durable())
            .option("--innodb-buffer-pool-size=2G")
            .option("--innodb-log-file-size=1G")
            .option("--max-allowed-packet=256M")
            .start()
    };
    (are_installed(peers) && are_installed(&["mariadbd"])).then(|| [(); N].map(start))
}

pub fn are_installed(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|name| system_program(name).is_none());
    missing.inspect(|name| eprintln!("  {name} is not on PATH; skipped")).is_none()
}

/// Compares every row by the server's checksum, and every index.
pub fn assert_same(source: &Database, target: &Database) {
    let describe = |database: &Database| {
        let sum = |table: &String| database.rows(&format!("CHECKSUM TABLE {table}"))[0][1].clone();
        let indexes = database.lines(
            "SELECT table_name, index_name, column_name, non_unique FROM information_schema.statistics
             WHERE table_schema = database() AND table_name NOT LIKE '%segue%' ORDER BY 1, 2, 3",
        );
        (database.tables().iter().map(sum).collect::<Vec<_>>(), indexes)
    };
    assert_eq!(describe(source), describe(target));
}

/// Frees its pages, which the next contender would otherwise have to write out.
pub fn discard(database: &Database) {
    database.server().execute(&format!("DROP DATABASE {}", database.name()));
}
