//! Shows that the kit works, and above all that its judges can fail.

mod engines;
mod judges;
mod mongo;
mod processes;
mod servers;
mod workload;

/// Asserts that there is one finding for each expected text, in order.
#[track_caller]
fn assert_findings(findings: &[String], expected: &[&str]) {
    let matches = findings.len() == expected.len()
        && findings.iter().zip(expected).all(|(finding, text)| finding.contains(text));
    assert!(matches, "expected {expected:?}, but found {findings:#?}");
}
