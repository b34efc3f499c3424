//! The user's commands around a switch, which drive a pooler or DNS.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use segue_core::{Direction, Error, Result};
use segue_engine::Workflow;
use serde::{Deserialize, Serialize};

use crate::args::HookArgs;
use crate::stored::{Entry, Stored};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
pub struct Hooks {
    before_pause: Option<Hook>,
    after_switch: Option<Hook>,
    on_undo: Option<Hook>,
    timeout: Option<Duration>,
}

impl Hooks {
    pub fn follow_a_switch(&self) -> bool {
        self.after_switch.is_some() || self.on_undo.is_some()
    }
}

impl Entry for Hooks {
    const KEY: &'static str = "hooks";
}

#[derive(Serialize, Deserialize)]
struct Hook {
    command: String,
    /// Where it was typed, since the worker that runs it may have started elsewhere.
    folder: Option<PathBuf>,
}

/// Stores the hooks that were given, and keeps the others.
pub async fn store(stored: &Stored, given: HookArgs) -> Result<()> {
    let mut hooks = stored.get::<Hooks>().await?.unwrap_or_default();
    for (hook, command) in [
        (&mut hooks.before_pause, given.before_pause),
        (&mut hooks.after_switch, given.after_switch),
        (&mut hooks.on_undo, given.on_undo),
    ] {
        if let Some(command) = command {
            let folder = std::env::current_dir().ok();
            *hook = (!command.trim().is_empty()).then_some(Hook { command, folder });
        }
    }
    hooks.timeout = given.hook_timeout.or(hooks.timeout);
    stored.put(&hooks).await
}

#[derive(Clone, Copy)]
pub enum HookName {
    BeforePause,
    AfterSwitch,
    OnUndo,
}

/// Succeeds at once if that hook is not set.
pub async fn run_hook(
    stored: &Stored,
    workflow: &Workflow,
    name: HookName,
    direction: Direction,
) -> Result<()> {
    let hooks = stored.get::<Hooks>().await?.unwrap_or_default();
    let (name, hook) = match name {
        HookName::BeforePause => ("before-pause", hooks.before_pause),
        HookName::AfterSwitch => ("after-switch", hooks.after_switch),
        HookName::OnUndo => ("on-undo", hooks.on_undo),
    };
    let Some(hook) = hook else { return Ok(()) };
    let addresses = [workflow.source.address(), workflow.target.address()];
    let failed = |cause: String| Error::failed(format!("the {name} hook {cause}"));
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", &hook.command])
        .env("SEGUE_WORKFLOW", stored.name.as_str())
        .env("SEGUE_HOOK", name)
        .env("SEGUE_DIRECTION", direction.to_string())
        .env("SEGUE_FROM", &addresses[direction.from() as usize])
        .env("SEGUE_TO", &addresses[direction.to() as usize])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .process_group(0);
    if let Some(folder) = hook.folder.filter(|folder| folder.is_dir()) {
        command.current_dir(folder);
    }
    let mut child = command.spawn().map_err(|error| failed(format!("did not start: {error}")))?;
    let timeout = hooks.timeout.unwrap_or(DEFAULT_TIMEOUT);
    match tokio::time::timeout(timeout, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(failed(format!("failed with {status}"))),
        Ok(Err(error)) => Err(failed(format!("was lost: {error}"))),
        Err(_) => {
            // Its children too, or they might move traffic long after we gave up.
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            Err(failed(format!("did not end within {}", humantime::format_duration(timeout))))
        }
    }
}
