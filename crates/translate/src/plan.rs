//! Studying both sides, then planning and rehearsing the steps between them.

use std::collections::BTreeSet;
use std::sync::PoisonError;

use segue_core::design::{ColumnDesign, Design};
use segue_core::{Accepted, Error, Job, Kind, Plan, Result, Severity, Step};

use crate::pair::{Origin, Pair};
use crate::report::Report;
use crate::{
    Translator, documents, given, guards, names, native, parts, references, rehearsal, sql,
};

pub async fn make(translator: &Translator, job: Job, accepted: &Accepted) -> Result<Plan> {
    if let Some(refusal) = documents::refuse_rows(translator) {
        return Ok(Plan { findings: vec![refusal], ..Plan::default() });
    }
    let (mut plan, usable) = examine(translator, job, accepted).await?;
    let engines = [translator.source.engine(), translator.target.engine()];
    let mut report = Report { findings: Vec::new(), engines };
    let result = match usable {
        [true, target] => translate(translator, job, target, &mut plan, &mut report).await,
        _ => Ok(()),
    };
    plan.findings.append(&mut report.findings);
    plan.findings.sort_by_key(|finding| finding.severity);
    // What has been found already, such as a missing privilege, explains more than its effect.
    let is_blocked = plan.findings.iter().any(|finding| finding.severity == Severity::Blocker);
    match result {
        Err(error) if error.is_transient() || !is_blocked => Err(error),
        _ => Ok(plan),
    }
}

/// The plan so far, and whether the source and the target can be studied further.
async fn examine(
    translator: &Translator,
    job: Job,
    accepted: &Accepted,
) -> Result<(Plan, [bool; 2])> {
    let Translator { source, target, .. } = translator;
    if let Some(native) = &translator.native {
        let plan = native.plan(job, accepted).await?;
        let is_same = plan.findings.iter().any(|finding| finding.id == "same-database");
        let usable = [source.exists().await == Ok(true) && !is_same, target.exists().await.is_ok()];
        return Ok((plan, usable));
    }
    // Neither is cancelled, so that a scratch database is always dropped.
    let (from, to) = tokio::join!(source.examine(job), target.examine(job));
    let (mut from, mut to) = (from?, to?);
    for (side, examined) in [(source, &mut from), (target, &mut to)] {
        if examined.usable
            && let Some(finding) = side.check_definitions().await?
        {
            examined.findings.push(finding);
            examined.usable = false;
        }
    }
    let findings = [from.findings, to.findings].concat();
    let plan = Plan { findings, creates_target: to.usable && !to.exists, ..Plan::default() };
    Ok((plan, [from.usable, to.usable]))
}

async fn translate(
    translator: &Translator,
    job: Job,
    has_target: bool,
    plan: &mut Plan,
    report: &mut Report,
) -> Result<()> {
    let (source, crosses) = (&translator.source, translator.mapping.changes_engine());
    if crosses {
        (plan.tables, plan.definitions) = (source.tables().await?, source.definitions().await?);
    }
    let design = source.design().await?;
    let mut pairs = pair_up(translator, plan, &design, report).await?;
    if crosses {
        for other in &design.others {
            report.lose(&other.label, format!("Segue cannot write it for {}", report.engines[1]));
        }
    }
    if !has_target || pairs.len() < plan.tables.len() {
        return Ok(());
    }
    references::claim_children(translator, &mut pairs, &plan.supplied);
    let has_names = names::check(translator.target.habits(), &pairs, report);
    if !plan.creates_target {
        given::find_present(translator, &mut pairs, report).await?;
    }
    complete_designs(translator, &mut pairs, report).await?;
    let learnt = has_names && rehearsal::learn_kinds(translator, &mut pairs, plan, report).await?;
    for pair in pairs.iter_mut().filter(|pair| pair.origin == Origin::Translated) {
        parts::add_expressions(translator, pair, report);
    }
    let views: Vec<_> =
        design.views.iter().map(|it| translator.mapping.target_name(&it.name)).collect();
    names::settle(translator.target.habits(), crosses, &mut pairs, &views);
    let unchanged = plan.steps.clone();
    native::prune(plan, &pairs, report);
    let mut own = table_steps(translator, &pairs, plan, report).await?;
    for pair in pairs.iter().filter(|pair| pair.origin != Origin::Native && learnt) {
        if pair.origin != Origin::Translated {
            given::check(pair, job, report);
        }
        report.respellings(pair);
        let guard = (job == Job::Move).then(|| guards::derive(translator, pair, report)).flatten();
        own.extend(guard.iter().flat_map(|guard| translator.target.guard_steps(guard)));
    }
    if crosses {
        own.extend(sql::view_steps(translator, &design.views, &pairs, report));
        report.differences(&pairs);
        documents::report_way_back(translator, job, &pairs, report);
    } else {
        own.extend(native::verbatim(&design, &pairs, report));
    }
    if learnt {
        rehearsal::conclude(translator, own, unchanged, &pairs, plan, report).await?;
    }
    record(translator, pairs, plan);
    Ok(())
}

async fn pair_up(
    translator: &Translator,
    plan: &Plan,
    design: &Design,
    report: &mut Report,
) -> Result<Vec<Pair>> {
    let names: Vec<_> = plan.tables.iter().map(|table| table.name.clone()).collect();
    translator.mapping.mistakes(&names).into_iter().for_each(|error| report.mistake(error));
    let mut pairs = Vec::new();
    for table in &plan.tables {
        let changed = || Error::transient(format!("{} changed while it was read", table.name));
        let from = design.table(&table.name).ok_or_else(changed)?.clone();
        match translator.mapping.project(&*translator.source, table).await {
            Ok(projection) => {
                let computed = translator.source.design_computed(&projection.table).await?;
                pairs.push(Pair::new(translator, table.clone(), from, &computed, projection));
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => report.mistake(error),
        }
    }
    Ok(pairs)
}

/// Gives the translated tables their keys, and then the types that those allow.
async fn complete_designs(
    translator: &Translator,
    pairs: &mut [Pair],
    report: &mut Report,
) -> Result<()> {
    for pair in pairs.iter_mut().filter(|pair| pair.origin == Origin::Translated) {
        pair.refuse_mixtures(report);
        parts::add_indexes(pair, report);
    }
    references::add(translator, pairs, report).await?;
    references::align_integers(pairs);
    for place in 0..pairs.len() {
        let referenced = references::referenced(pairs, &pairs[place].to.name);
        let pair = &mut pairs[place];
        if pair.origin == Origin::Translated {
            for shortfall in translator.target.fit(&mut pair.to, &referenced).await? {
                report.shortfall(&pair.to.name, shortfall);
            }
        }
    }
    Ok(())
}

/// The steps that build the tables which the native planner, if there is one, does not.
pub async fn table_steps(
    translator: &Translator,
    pairs: &[Pair],
    plan: &Plan,
    report: &mut Report,
) -> Result<Vec<Step>> {
    let with = |origin| pairs.iter().filter(move |pair| pair.origin == origin);
    let created = with(Origin::Translated).chain(with(Origin::Given));
    let mut schemas: BTreeSet<_> = created.map(|pair| pair.to.name.schema.as_str()).collect();
    schemas.retain(|name| plan.steps.iter().all(|step| step.label != format!("SCHEMA {name}")));
    let mut steps = translator.target.schema_steps(&Vec::from_iter(schemas)).await?;
    steps.extend(with(Origin::Translated).flat_map(|pair| translator.target.table_steps(&pair.to)));
    let rekeyed = with(Origin::Native).filter(|pair| pair.is_rekeyed);
    let keys = rekeyed.flat_map(|pair| translator.target.table_steps(&pair.to));
    steps.extend(keys.filter(|step| step.label.starts_with("FOREIGN KEY ")));
    steps.extend(with(Origin::Given).flat_map(|pair| given::steps(translator, pair, report)));
    Ok(steps)
}

fn record(translator: &Translator, pairs: Vec<Pair>, plan: &mut Plan) {
    let enforces_types = translator.target.habits().enforces_types;
    let mut planned = Vec::new();
    for pair in pairs.into_iter().filter(|pair| pair.origin != Origin::Native) {
        plan.mappings.push(pair.mapping());
        // Such a table has its constraints from the start, and must be filled accordingly.
        if pair.origin != Origin::Translated {
            plan.supplied.push(pair.from.name.clone());
        }
        let kind = |(from, to): (&ColumnDesign, &ColumnDesign)| match &from.kind {
            _ if enforces_types => to.kind.clone(),
            // A check holds the column to its labels.
            Kind::Enum(_) if pair.origin == Origin::Translated => from.kind.clone(),
            _ => Kind::Any,
        };
        let kinds: Vec<_> = pair.columns().map(kind).collect();
        if kinds.len() == pair.read.len() {
            planned.push((pair.projection, kinds));
        }
    }
    *translator.planned.lock().unwrap_or_else(PoisonError::into_inner) = planned;
}
