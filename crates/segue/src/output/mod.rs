//! Results go to stdout; progress and logs go to stderr.

mod log;
pub mod plan;
mod progress;
pub mod route;
pub mod status;
pub mod text;
pub mod verification;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use indicatif::ProgressBar;
use segue_core::{Error, ErrorKind};
use serde::Serialize;
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Different = 3,
    HookFailed = 4,
    BothFenced = 5,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub struct Output {
    json: bool,
    /// Hidden except while work is followed on a terminal.
    bar: ProgressBar,
}

impl Output {
    pub fn start(json: bool) -> Self {
        let bar = ProgressBar::hidden();
        log::install(bar.clone());
        Self { json, bar }
    }

    /// For work in the background of another command.
    pub fn silent() -> Self {
        Self { json: true, bar: ProgressBar::hidden() }
    }

    pub fn log_only_problems(&self) {
        log::ONLY_PROBLEMS.store(true, Ordering::Relaxed);
    }

    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        self.bar.finish_and_clear();
        if self.json { print_json(value) } else { print(&text::printable(&text())) }
    }

    /// A line on the way to a result, which JSON leaves out.
    pub fn narrate(&self, line: &str) {
        if !self.json {
            print(line);
        }
    }

    pub fn clear_screen_if(&self, watching: bool) {
        if watching && !self.json {
            print(if std::io::stdout().is_terminal() { "\x1b[2J\x1b[H" } else { "" });
        }
    }

    pub fn fail(&self, error: &Error) -> Exit {
        self.bar.finish_and_clear();
        if self.json {
            print_json(&json!({"error": error}));
        } else {
            let hint =
                error.hint.as_ref().map_or(String::new(), |hint| format!("\n  hint: {hint}"));
            tracing::error!("{error}{hint}");
        }
        match error.kind {
            ErrorKind::Transient | ErrorKind::Failed => Exit::Failed,
            ErrorKind::Usage => Exit::Usage,
            ErrorKind::BothFenced => Exit::BothFenced,
        }
    }
}

/// A reader that has gone, such as `head`, is no reason to stop the work.
fn print(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn print_json(value: &impl Serialize) {
    print(&serde_json::to_string(value).expect("results are plain data"));
}

pub fn usage_error(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Done.into();
    }
    // The message quotes a misplaced argument, which may be a URL with its password.
    let mut message = error.render().to_string();
    let arguments: Vec<_> = std::env::args_os().map(|a| a.to_string_lossy().into_owned()).collect();
    for secret in arguments.iter().filter(|a| a.contains("://") || a.contains("password=")) {
        let value =
            secret.strip_prefix("--").and_then(|rest| rest.split_once('=')).map(|pair| pair.1);
        message = message.replace(value.unwrap_or(secret), "<URL>");
    }
    if arguments.iter().any(|argument| argument == "--json") {
        print_json(
            &json!({"error": Error::usage(message.trim_start_matches("error: ").trim_end())}),
        );
    } else {
        eprint!("{message}");
    }
    Exit::Usage.into()
}
