//! Filling a database with sample data.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use crate::database::{Database, Role};
use crate::process::run;
use crate::scratch::temp_folder;

/// Says that the running test does nothing here.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    // `eprintln!` would be captured, and hidden for a test that passes.
    let _ = writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("test"));
}

/// A file or folder under `SEGUE_SAMPLES`. Without it, reports the test as skipped.
pub fn sample(name: &str) -> Option<PathBuf> {
    let Some(samples) = std::env::var_os("SEGUE_SAMPLES").filter(|path| !path.is_empty()) else {
        skip("SEGUE_SAMPLES is not set");
        return None;
    };
    let path = PathBuf::from(samples).join(name);
    assert!(path.exists(), "SEGUE_SAMPLES is set, but {} is missing", path.display());
    Some(path)
}

impl Database {
    /// Loads Pagila, owned by `admin`. Returns `None` without the samples.
    #[must_use]
    pub fn load_pagila(&self) -> Option<()> {
        let pagila = sample("pagila")?;
        let schema = fs::read_to_string(pagila.join("pagila-schema.sql")).expect("read Pagila");
        self.run_script(Role::Admin, &schema.replace("OWNER TO postgres", "OWNER TO admin"));
        let rows = fs::read_to_string(pagila.join("pagila-data.sql")).expect("read Pagila");
        self.run_script(Role::Admin, &rows);
        Some(())
    }

    /// Creates pgbench's tables, owned by `admin`, with 100,000 accounts for each unit of scale.
    pub fn init_pgbench(&self, scale: u32) {
        let scale = format!("--scale={scale}");
        run(self.program(Role::Admin, "pgbench").args(["--initialize", "--quiet", &scale]));
    }

    /// Runs a script with `psql`, and stops at its first error.
    #[track_caller]
    pub fn run_script(&self, role: Role, script: &str) {
        let folder = temp_folder();
        let file = folder.path().join("script.sql");
        fs::write(&file, script).expect("write the script");
        let options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file"];
        run(self.program(role, "psql").args(options).arg(file));
    }
}
