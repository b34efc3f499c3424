//! Runs Segue, with its defaults, and its peers, at their best, on the same two servers.

mod arena;
mod datasets;
mod digest;
mod jobs;
mod mariadb;
mod peers;
mod report;
mod samples;
mod store;
mod workflow;

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use segue_testkit::{NEWEST, VERSIONS};

use arena::Arena;
use jobs::Job;
use report::Report;

/// Runs Segue and its peers side by side, and prints medians and ratios.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: everything]
    jobs: Vec<Job>,
    /// Runs of each contender
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Multiplies every size and duration; the requirements are meant for 1
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// PostgreSQL's major version, on both sides
    #[arg(long, default_value_t = NEWEST)]
    #[arg(value_parser = value_parser!(u32).range(i64::from(VERSIONS[0])..=i64::from(NEWEST)))]
    version: u32,
    /// Leave Segue out
    #[arg(long)]
    peers_only: bool,
}

fn main() {
    let options = Options::parse();
    let jobs = if options.jobs.is_empty() { Job::value_variants() } else { &options.jobs };
    let binary = (!options.peers_only).then(release_binary);
    let arena = Arena::new(options.version, options.runs, options.scale, binary);

    println!("{}", arena.describe());
    println!("{}\n", peers::pgcopydb::version().unwrap_or("pgcopydb: not on PATH, skipped".into()));
    let mut report = Report::default();
    for job in jobs {
        job.measure(&arena, &mut report);
    }
}

/// `cargo xtask bench` has built it in the same target folder as this program.
fn release_binary() -> PathBuf {
    let own_path = std::env::current_exe().expect("this program's path");
    own_path.ancestors().nth(2).expect("cargo's target folder").join("release/segue")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a number above 0")
}
