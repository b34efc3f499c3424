//! Developer commands, run as `cargo xtask COMMAND`.

mod cargo;
mod conda;
mod drivers;
mod servers;

use std::process::ExitCode;

use anyhow::Result;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  test [ARGS]   install the servers if needed, then run `cargo test ARGS` on the workspace
  bench [ARGS]  run Segue and its peers side by side; see `cargo xtask bench --help`
  lint          lint the scripts and test clients, which are not written in Rust
  servers       install the servers if needed, and print their folder

SEGUE_SERVERS overrides the folder. SEGUE_SAMPLES names the public sample databases.";

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", rest)) => cargo::test(&servers::install()?, rest),
        Some(("bench", rest)) => cargo::bench(&servers::install()?, rest),
        Some(("lint", [])) => drivers::lint(&servers::install()?).map(|()| ExitCode::SUCCESS),
        Some(("servers", [])) => {
            println!("{}", servers::install()?.display());
            Ok(ExitCode::SUCCESS)
        }
        Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    }
}
