use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Error, FORMAT_VERSION, Result, WorkflowName};

/// The SQLSTATE with which a fence refuses a write.
pub const FENCED: &str = "SG001";

/// A side of a workflow, as named on the command line. Switching does not exchange them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    Target,
}

impl Role {
    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Target,
            Self::Target => Self::Source,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Source { "source" } else { "target" })
    }
}

/// The way that changes, or traffic, move.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Forward,
    Reverse,
}

impl Direction {
    pub fn leaving(role: Role) -> Self {
        if role == Role::Source { Self::Forward } else { Self::Reverse }
    }

    pub fn from(self) -> Role {
        if self == Self::Forward { Role::Source } else { Role::Target }
    }

    pub fn to(self) -> Role {
        self.from().other()
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Forward { "forward" } else { "reverse" })
    }
}

/// The right to write to one side. Every write checks it, which stops a stalled twin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Epoch(pub i64);

/// The part of a fence that a switch compares and sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FenceState {
    /// Rises each time writes change sides. The side with the higher one had them last.
    pub version: u64,
    /// New with every change, so that no state ever comes back.
    pub attempt: u64,
    pub open: bool,
}

/// What each database knows of a workflow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceRecord {
    pub format: u32,
    pub workflow: WorkflowName,
    /// The same on both sides, and different for any other pair.
    pub pairing: String,
    /// Where the other side was when the workflow began, without any account.
    pub peer: String,
    pub role: Role,
    pub state: FenceState,
    /// Where the stream that leaves this side begins, since a switch opened it. `None` if no
    /// switch did, or if it gave up the way back.
    pub opened_at: Option<Checkpoint>,
    pub completed: bool,
}

impl FenceRecord {
    /// `place` says where the record is kept.
    pub fn parse(json: &str, place: fmt::Arguments<'_>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        if serde_json::from_str(json).is_ok_and(|record: Versioned| record.format > FORMAT_VERSION)
        {
            return Err(Error::failed(format!("a newer Segue wrote {place}")).hint("upgrade Segue"));
        }
        serde_json::from_str(json).map_err(|error| {
            Error::failed(format!("{place} is damaged: {error}"))
                .hint("restore it from a backup, or see \"Losing a server\" in the runbook")
        })
    }
}
