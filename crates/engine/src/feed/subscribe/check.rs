//! What can be found before any message is applied.

use segue_core::findings::{blocker, from_error, warning};
use segue_core::{Finding, Job, Plan, Result};

use super::Subscribe;

pub async fn check(feed: &Subscribe) -> Result<Plan> {
    let (offsets, target) = tokio::join!(feed.offsets(), feed.target.examine(Job::Copy));
    let target = target?;
    let mut findings = target.findings;
    if target.usable && target.exists {
        findings.extend(feed.target.check_writing(&[]).await?);
    }
    match offsets {
        Err(error) => findings.push(from_error("connect:source", error, "check the source's URL")),
        Ok(offsets) => {
            let names = feed.path().split(',').map(str::trim);
            let is_unmatched = |name: &&str| !offsets.keys().any(|it| super::covers(name, it));
            findings.extend(names.filter(is_unmatched).map(|name| no_topic(name, feed.job)));
            let incomplete = offsets.iter().filter(|it| it.1.iter().any(|range| range.start > 0));
            findings.extend(incomplete.map(|(topic, _)| incomplete_topic(topic)));
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    Ok(Plan { findings, creates_target: target.usable && !target.exists, ..Plan::default() })
}

fn no_topic(name: &str, job: Job) -> Finding {
    let (id, message) =
        (format!("topic:{name}"), format!("no topic has the name or prefix {name}"));
    match job {
        Job::Copy => blocker(id, message, "correct the source's URL"),
        Job::Move => warning(id, message, "correct the source's URL, unless it is still to come"),
    }
}

pub fn incomplete_topic(topic: &str) -> Finding {
    Finding::choice(
        format!("incomplete:{topic}"),
        format!("the broker has discarded the first messages of {topic}, so rows may be missing"),
        "have the producer send all rows to a new topic",
        "apply the messages that are left",
    )
}
