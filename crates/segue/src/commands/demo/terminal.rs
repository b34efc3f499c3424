//! Runs this same program as a user would, and shows what is typed and printed.

use std::path::Path;
use std::process::Stdio;

use segue_core::{Error, Result};
use tokio::process::{Child, Command};

use crate::output::Output;

pub struct Terminal<'a> {
    pub folder: &'a Path,
    pub output: &'a Output,
}

/// A command that runs. It is killed when this is dropped.
pub struct Running {
    line: String,
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Terminal<'_> {
    pub fn say(&self, text: &str) {
        self.output.narrate(&format!("\n# {}", text.replace('\n', "\n# ")));
    }

    /// `line` has no quotes.
    pub async fn run(&self, line: &str) -> Result<()> {
        self.output.narrate(&format!("$ segue {line}"));
        let printed = self.spawn(line)?.finish().await?;
        printed.lines().for_each(|line| self.output.narrate(line));
        Ok(())
    }

    pub fn start(&self, line: &str) -> Result<Running> {
        self.output.narrate(&format!("$ segue {line} &"));
        self.spawn(line)
    }

    fn spawn(&self, line: &str) -> Result<Running> {
        let spawn = || {
            let log = tempfile::NamedTempFile::new_in(self.folder)?;
            let child = (Command::new(std::env::current_exe()?).args(line.split(' ')))
                .current_dir(self.folder)
                .env("SEGUE_CONTROL", self.folder.join("control"))
                .stdin(Stdio::null())
                .stdout(log.as_file().try_clone()?)
                .stderr(log.as_file().try_clone()?)
                .kill_on_drop(true)
                .spawn()?;
            std::io::Result::Ok(Running { line: line.to_owned(), child, log })
        };
        spawn().map_err(|error| Error::failed(format!("cannot run segue {line}: {error}")))
    }
}

impl Running {
    /// Waits for it to succeed, and returns what it printed.
    pub async fn finish(&mut self) -> Result<String> {
        let succeeded = self.child.wait().await.is_ok_and(|status| status.success());
        let printed = std::fs::read_to_string(self.log.path()).unwrap_or_default();
        if succeeded {
            return Ok(printed);
        }
        Err(Error::failed(format!("segue {} has failed:\n{}", self.line, printed.trim_end())))
    }

    /// Returns once a command that should keep running has ended.
    pub async fn failure(&mut self) -> Error {
        let ended = Error::failed(format!("segue {} has ended too early", self.line));
        self.finish().await.err().unwrap_or(ended)
    }
}
