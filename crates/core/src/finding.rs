use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Must be fixed.
    Blocker,
    /// Must be fixed, or its consequence accepted with `--accept ID`.
    Choice,
    /// Stops nothing now.
    Warning,
}

/// Something that a check found, with the command that fixes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    /// `kind` or `kind:object`.
    pub id: String,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(
        severity: Severity,
        id: impl Into<String>,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { severity, id: id.into(), message: message.into(), remedy: remedy.into() }
    }

    /// The message, with the ways out on lines of their own.
    pub fn explain(&self, indent: &str) -> String {
        let mut text = format!("{}\n{indent}fix: {}", self.message, self.remedy);
        if self.severity == Severity::Choice {
            text += &format!("\n{indent}or:  --accept '{}'", self.id.replace('\'', "'\\''"));
        }
        text
    }

    pub fn stops(&self, accepted: &Accepted) -> bool {
        match self.severity {
            Severity::Blocker => true,
            Severity::Choice => !accepted.covers(&self.id),
            Severity::Warning => false,
        }
    }
}

/// The choices that the user has made: ids of findings, or whole kinds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Accepted(pub BTreeSet<String>);

impl Accepted {
    pub fn covers(&self, id: &str) -> bool {
        self.0.contains(id) || id.split_once(':').is_some_and(|(kind, _)| self.0.contains(kind))
    }
}
