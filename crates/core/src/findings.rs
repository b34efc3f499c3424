//! Findings, worded alike.

use crate::{Error, Finding, Severity};

pub fn blocker(
    id: impl Into<String>,
    message: impl Into<String>,
    remedy: impl Into<String>,
) -> Finding {
    Finding::new(Severity::Blocker, id, message, remedy)
}

pub fn warning(
    id: impl Into<String>,
    message: impl Into<String>,
    remedy: impl Into<String>,
) -> Finding {
    Finding::new(Severity::Warning, id, message, remedy)
}

pub fn from_error(id: impl Into<String>, error: Error, fallback_remedy: &str) -> Finding {
    blocker(id, error.message, error.hint.unwrap_or_else(|| fallback_remedy.to_owned()))
}

/// The same finding, as advance notice of what will stop the switch.
pub fn for_later(finding: Finding) -> Finding {
    let later = match finding.severity {
        Severity::Blocker => "the switch will refuse",
        Severity::Choice => "the switch will ask about it",
        Severity::Warning => return finding,
    };
    warning(finding.id, format!("{}; {later}", finding.message), finding.remedy)
}

/// The first few, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The same finding, for something that only the stream after a switch needs.
pub fn of_way_back(finding: Finding) -> Finding {
    Finding {
        message: format!("there would be no way back: {}", finding.message),
        remedy: format!("{}\nor give up the way back, with --no-reverse", finding.remedy),
        ..finding
    }
}
