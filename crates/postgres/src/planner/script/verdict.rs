//! From a rehearsal's failures to findings, and to the steps that remain.

use std::collections::BTreeMap;

use segue_core::findings::{blocker, some_of, warning};
use segue_core::{Accepted, Finding, Step};

use super::{Script, Stake, Task};
use crate::sql::quote_ident;

impl Stake {
    fn choice_id(&self) -> Option<String> {
        match self {
            Self::Object(name) => Some(format!("skip:{name}")),
            Self::Owner(role) => Some(format!("owner:{role}")),
            Self::Role(role) => Some(format!("role:{role}")),
            Self::Table | Self::Detail { .. } => None,
        }
    }
}

impl Script {
    /// Tasks that the user gave up by name. Accepting a whole kind gives up only what fails.
    pub fn given_up(&self, accepted: &Accepted) -> BTreeMap<usize, String> {
        let named = |task: &Task| task.stake.choice_id().is_some_and(|id| accepted.0.contains(&id));
        let places = (0..self.tasks.len()).filter(|&place| named(&self.tasks[place]));
        places.map(|place| (place, "it was given up with --accept".to_owned())).collect()
    }

    /// `failures` has the reason for each task that cannot run.
    pub fn conclude(
        self,
        failures: &BTreeMap<usize, String>,
        account: &str,
    ) -> (Vec<Step>, Vec<Finding>) {
        let mut causes: Vec<Option<usize>> = Vec::with_capacity(self.tasks.len());
        let mut losses: BTreeMap<usize, Vec<&Task>> = BTreeMap::new();
        for (place, task) in self.tasks.iter().enumerate() {
            let inherited = task.needs.iter().find_map(|&needed| causes[needed]);
            let cause = inherited.or(failures.contains_key(&place).then_some(place));
            if let Some(cause) = cause {
                losses.entry(cause).or_default().extend(inherited.map(|_| task));
            }
            causes.push(cause);
        }
        let mut findings = self.findings;
        for (cause, lost) in losses {
            let task = &self.tasks[cause];
            if let Stake::Role(role) = &task.stake {
                findings.retain(|finding| finding.id != format!("password:{role}"));
            }
            let finding = explain(task, &failures[&cause], &lost, &quote_ident(account));
            let is_detail = matches!(task.stake, Stake::Detail { .. });
            if is_detail || findings.iter().all(|earlier| earlier.id != finding.id) {
                findings.push(finding);
            }
        }
        let kept = self.tasks.into_iter().zip(causes).filter(|(_, cause)| cause.is_none());
        (kept.map(|(task, _)| task.step).collect(), findings)
    }
}

fn explain(task: &Task, reason: &str, lost: &[&Task], account: &str) -> Finding {
    let label = &task.step.label;
    let id = task.stake.choice_id().unwrap_or_default();
    let message = format!("the target will not take {label}: {reason}");
    let labels = |keep: fn(&Stake) -> bool| {
        let lost = lost.iter().filter(|task| keep(&task.stake));
        let mut labels: Vec<_> = lost.map(|task| task.step.label.as_str()).collect();
        labels.dedup();
        labels
    };
    let create_it = match label.strip_prefix("EXTENSION ") {
        Some(_) => format!("on the target, as a superuser: {}", task.step.sql.trim()),
        None => "remove the cause, or create it on the target with an account that may".to_owned(),
    };
    match &task.stake {
        Stake::Detail { id, remedy } => warning(id, message, remedy),
        Stake::Owner(role) => Finding::choice(
            id,
            format!(
                "{account} cannot give objects to {} on the target: {reason}",
                quote_ident(role)
            ),
            format!("on the target, as a superuser: GRANT {} TO {account};", quote_ident(role)),
            format!("let {account} own them"),
        ),
        Stake::Role(role) => Finding::choice(
            id,
            message,
            format!("on the target, as an account that may: CREATE ROLE {};", quote_ident(role)),
            format!("leave out its grants and policies, and let {account} own its objects"),
        ),
        Stake::Table => blocker(
            format!("create:{}", task.step.table.as_ref().map_or(label.clone(), |t| t.to_string())),
            message,
            format!("{create_it}, or leave it out with --exclude-tables"),
        ),
        Stake::Object(_) => {
            let tables = labels(|stake| *stake == Stake::Table);
            if !tables.is_empty() {
                let message = format!("{message}; it is needed by {}", some_of(&tables));
                return blocker(format!("create:{label}"), message, create_it);
            }
            let consequence = match &labels(|stake| matches!(stake, Stake::Object(_)))[..] {
                [] => "leave it out".to_owned(),
                others => format!("leave it out, along with {}", some_of(others)),
            };
            Finding::choice(id, message, create_it, consequence)
        }
    }
}
