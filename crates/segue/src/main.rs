//! The command line, and the only place that knows every connector.

mod args;
mod commands;
mod connect;
mod feeds;
mod host;
mod output;
mod request;
mod stored;
mod traffic;
mod work;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::output::Output;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return output::usage_error(&error),
    };
    let output = Output::start(cli.json);
    let runtime = tokio::runtime::Runtime::new().expect("the system has threads");
    let exit = runtime.block_on(commands::run(cli, &output)).unwrap_or_else(|e| output.fail(&e));
    // Blocked lookups and reads must not delay the exit.
    runtime.shutdown_background();
    exit.into()
}
