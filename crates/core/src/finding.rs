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

    /// `consequence` says what accepting does, and follows "to".
    pub fn choice(
        id: impl Into<String>,
        message: impl Into<String>,
        fix: impl AsRef<str>,
        consequence: impl AsRef<str>,
    ) -> Self {
        let id = id.into();
        let (fix, consequence) = (fix.as_ref(), consequence.as_ref());
        let remedy = format!("{fix}\nor pass --accept {} to {consequence}", shell_word(&id));
        Self::new(Severity::Choice, id, message, remedy)
    }

    /// The message, with the ways out on lines of their own.
    pub fn explain(&self, indent: &str) -> String {
        let remedy = self.remedy.replace('\n', &format!("\n{indent}     "));
        format!("{}\n{indent}fix: {remedy}", self.message)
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

/// `text` as one word of a command in a remedy.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}
