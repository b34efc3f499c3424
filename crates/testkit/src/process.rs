//! A child process with captured output, which never outlives its test.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{self as system, Pid};
use rustix::pty::{self, OpenptFlags};
use tempfile::TempDir;

use crate::scratch::{Watched, read_log, temp_folder};
use crate::wait::{DEADLINE, poll};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// Makes pgbench finish as if its time were up.
    Alarm,
    Stop,
    Continue,
    Interrupt,
    Terminate,
    Quit,
    Kill,
}

pub(crate) fn send(child: &Child, signal: Signal) {
    let number = match signal {
        Signal::Alarm => system::Signal::ALARM,
        Signal::Stop => system::Signal::STOP,
        Signal::Continue => system::Signal::CONT,
        Signal::Interrupt => system::Signal::INT,
        Signal::Terminate => system::Signal::TERM,
        Signal::Quit => system::Signal::QUIT,
        Signal::Kill => system::Signal::KILL,
    };
    system::kill_process(Pid::from_child(child), number).expect("signal our own child");
}

/// For this process and those that it starts afterwards.
pub fn raise_file_limit() {
    let limit = system::getrlimit(system::Resource::Nofile);
    let raised = system::Rlimit { current: limit.maximum, ..limit };
    system::setrlimit(system::Resource::Nofile, raised).expect("raise the limit on open files");
}

/// Killed when dropped. If the test is failing by then, its stderr is printed.
pub struct Process {
    command: String,
    child: Child,
    watched: Option<Watched>,
    logs: TempDir,
    peak_rss_bytes: u64,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, Stdio::from)
    }

    /// Gives it a terminal as its stderr.
    pub fn spawn_on_terminal(mut command: Command) -> Self {
        Self::spawn_with(&mut command, |mut log| {
            let controller =
                pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).expect("a terminal");
            pty::grantpt(&controller).and_then(|()| pty::unlockpt(&controller)).expect("unlock it");
            let name = pty::ptsname(&controller, []).expect("its name");
            let terminal = File::options().write(true).open(&*name.to_string_lossy());
            std::thread::spawn(move || std::io::copy(&mut File::from(controller), &mut log));
            terminal.expect("open the terminal").into()
        })
    }

    fn spawn_with(command: &mut Command, stderr: impl FnOnce(File) -> Stdio) -> Self {
        let logs = temp_folder();
        let log = |name| File::create(logs.path().join(name)).expect("create a log file");
        let description = describe(command);
        let child = command
            .stdin(Stdio::null())
            .stdout(log("stdout"))
            .stderr(stderr(log("stderr")))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{description}`: {error}"));
        let watched = Some(Watched::new(&child, "KILL"));
        Self { command: description, child, watched, logs, peak_rss_bytes: 0 }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read_log(&self.logs.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_log(&self.logs.path().join("stderr"))
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Does nothing once the process has exited, since its id may then be another's.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            send(&self.child, signal);
        }
    }

    #[track_caller]
    pub fn terminate(&mut self) -> Output {
        self.signal(Signal::Terminate);
        self.wait()
    }

    #[track_caller]
    pub fn kill(&mut self) -> Output {
        self.signal(Signal::Kill);
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        self.wait_within(DEADLINE)
    }

    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration) -> Output {
        poll(limit, || !self.is_running());
        let Some(status) = self.status() else {
            panic!("`{}` is still running after {limit:?}", self.command);
        };
        Output {
            command: self.command.clone(),
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Waits until stderr contains `text`. Fails at once if the process exits without it.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        poll(DEADLINE, || !self.is_running() || self.stderr().contains(text));
        assert!(self.stderr().contains(text), "`{}` did not log {text:?}", self.command);
    }

    /// Linux's high-water mark. After an exit, the last one seen while waiting for it.
    pub fn peak_rss_bytes(&mut self) -> u64 {
        self.status();
        self.peak_rss_bytes
    }

    fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("ask for a child's status");
        match status {
            Some(_) => self.watched = None,
            None => self.peak_rss_bytes = high_water_mark(self.id()).unwrap_or(self.peak_rss_bytes),
        }
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of `{}`\n{}", self.command, self.stderr());
        }
    }
}

fn high_water_mark(process_id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn describe(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name().into_iter();
    name.chain(command.get_args()).map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// Runs a command that must succeed, and returns its stdout.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = Process::spawn(command).wait();
    output.ok().stdout
}

#[derive(Clone, Debug)]
pub struct Output {
    command: String,
    /// The exit code or, as shells have it, 128 plus the number of the fatal signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}, but {self}");
        self
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "expected {text:?} in the output, but {self}");
        self
    }

    /// The object on stdout, or the last of several.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let values = serde_json::Deserializer::from_str(&self.stdout).into_iter();
        match values.collect::<Result<Vec<_>, _>>().map(|mut values| values.pop()) {
            Ok(Some(value)) => value,
            _ => panic!("expected JSON on stdout, but {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(formatter, "`{command}` exited {code}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
