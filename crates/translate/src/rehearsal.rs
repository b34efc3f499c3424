//! Trying steps on the target, and what follows from those that fail.

use segue_core::{Kind, Phase, Plan, Rehearsal, Result, Step, TableName};

use crate::pair::{Origin, Pair};
use crate::report::Report;
use crate::{Translator, native, plan};

/// A move cannot do without steps of these kinds.
const ESSENTIAL: [&str; 6] =
    ["SCHEMA ", "TYPE ", "TABLE ", "PRIMARY KEY ", "NUMBERING OF ", "GUARD "];

fn in_order(mut steps: Vec<Step>) -> Vec<Step> {
    let phases = [Phase::Tables, Phase::Indexes, Phase::Constraints];
    steps.sort_by_key(|step| phases.iter().position(|phase| *phase == step.phase));
    steps
}

/// Has the target say what the user's types and definitions can hold. False if it refuses them.
pub async fn learn_kinds(
    translator: &Translator,
    pairs: &mut [Pair],
    plan: &Plan,
    report: &mut Report,
) -> Result<bool> {
    let has_chosen_type =
        |pair: &Pair| pair.projection.outputs.iter().any(|it| it.type_name.is_some());
    let is_open = |pair: &Pair| {
        pair.origin == Origin::Given || (pair.origin == Origin::Translated && has_chosen_type(pair))
    };
    if !pairs.iter().any(is_open) {
        return Ok(true);
    }
    // The same findings come again when the steps are made for good.
    let mut aside = Report { findings: Vec::new(), engines: report.engines };
    let mut pruned = plan.clone();
    native::prune(&mut pruned, pairs, &mut aside);
    let own = plan::table_steps(translator, pairs, &pruned, &mut aside).await?;
    let mut steps = native::merge(pruned.steps, own, pairs);
    steps.retain(|step| step.phase == Phase::Tables || is_of_given(step, pairs));
    let steps = in_order(steps);
    let Rehearsal { failures, designs } = match translator.target.rehearse(&steps).await? {
        Ok(rehearsal) => rehearsal,
        Err(finding) => {
            let message =
                format!("the spec's types and definitions cannot be tried: {}", finding.message);
            report.block(finding.id, message, finding.remedy);
            return Ok(false);
        }
    };
    let mut learnt = true;
    for pair in pairs.iter_mut().filter(|pair| is_open(pair)) {
        let (table, name) = (&pair.from.name, &pair.to.name);
        match designs.iter().find(|design| design.name == *name) {
            Some(design) if pair.origin == Origin::Given => pair.to = design.clone(),
            Some(design) => {
                for column in pair.to.columns.iter_mut().filter(|it| it.kind == Kind::Any) {
                    if let Some(made) = design.column(&column.name) {
                        column.kind = made.kind.clone();
                        (column.equality, column.repertoire) = (made.equality, made.repertoire);
                    }
                }
            }
            None => {
                learnt = false;
                let failure =
                    failures.iter().find(|(place, _)| steps[**place].table.as_ref() == Some(name));
                let message = match failure {
                    Some((_, why)) => {
                        format!("the target refuses the spec's definition of {table}: {why}")
                    }
                    None => format!("the create: of {table} does not create {name}"),
                };
                report.block(
                    format!("create:{table}"),
                    message,
                    "correct its create: or type: in the spec",
                );
            }
        }
    }
    Ok(learnt)
}

fn is_of_given(step: &Step, pairs: &[Pair]) -> bool {
    pairs
        .iter()
        .any(|pair| pair.origin == Origin::Given && step.table.as_ref() == Some(&pair.to.name))
}

/// Leaves in `plan` its steps and `own`, but for those that the target refuses. `unchanged` are
/// all the steps of the native planner, if there is one.
pub async fn conclude(
    translator: &Translator,
    own: Vec<Step>,
    unchanged: Vec<Step>,
    pairs: &[Pair],
    plan: &mut Plan,
    report: &mut Report,
) -> Result<()> {
    if own.is_empty() && plan.steps == unchanged {
        return Ok(());
    }
    let steps = in_order(native::merge(std::mem::take(&mut plan.steps), own, pairs));
    let failures = match translator.target.rehearse(&steps).await? {
        Ok(rehearsal) => rehearsal.failures,
        Err(finding) => {
            report.findings.push(finding);
            Default::default()
        }
    };
    let is_suspect = failures.keys().any(|place| unchanged.contains(&steps[*place]));
    let artefacts = if is_suspect { failing(translator, unchanged).await? } else { Vec::new() };
    let mut missing = Vec::new();
    for (place, step) in steps.into_iter().enumerate() {
        let failure = failures.get(&place).filter(|_| !artefacts.contains(&step));
        let Some(why) = failure else {
            plan.steps.push(step);
            continue;
        };
        // A table that is missing takes others with it, and they say nothing new.
        let needs = |table: &TableName| {
            step.table.as_ref() == Some(table) || native::mentions(&step.sql, &table.name)
        };
        // Nor does the owner of an object that is lost, or a comment on it.
        let lost = report.findings.iter().filter_map(|it| it.id.strip_prefix("untranslated:"));
        let is_part = lost.into_iter().any(|label| step.label.ends_with(&format!(" {label}")));
        if is_part || missing.iter().any(needs) {
            continue;
        }
        if ESSENTIAL.iter().any(|kind| step.label.starts_with(kind)) {
            missing.extend(step.table);
            report.block(
                format!("refused:{}", step.label),
                format!("the target refuses {}: {why}", step.label),
                "remove the cause, or give the table a `rename:`, `type:` or `create:` in the spec",
            );
        } else {
            report.lose(&step.label, format!("the target refuses it: {why}"));
        }
    }
    Ok(())
}

/// The native planner has tried its steps in its own way. Those that fail here even without the
/// spec do so only because this is a rehearsal, such as the settings of a database that is missing.
async fn failing(translator: &Translator, native: Vec<Step>) -> Result<Vec<Step>> {
    let steps = in_order(native);
    let failures = translator.target.rehearse(&steps).await?.unwrap_or_default().failures;
    Ok(failures.into_keys().map(|place| steps[place].clone()).collect())
}
