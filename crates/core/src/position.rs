use std::fmt;

use serde::{Deserialize, Serialize};

/// A place between transactions in one server's log. Data "at" a position holds exactly the
/// transactions whose own position is lower.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Position(pub u64);

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:X}/{:X}", self.0 >> 32, self.0 & 0xFFFF_FFFF)
    }
}

/// One history of one database. A failover or a restore starts a new `branch`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub database: String,
    pub branch: u32,
}

/// A position together with the history in which it has a meaning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub timeline: Timeline,
    pub position: Position,
    /// What the engine needs beside the position to resume there, such as a set of GTIDs.
    pub bookmark: Option<String>,
}
