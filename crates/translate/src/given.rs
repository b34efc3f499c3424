//! Tables that the user defines: with `create:`, or on the target beforehand.

use segue_core::design::{pieces, span};
use segue_core::{Engine, Job, Phase, Result, Step};

use crate::Translator;
use crate::pair::{Origin, Pair};
use crate::report::Report;

/// Pairs with the target's own tables those that it has already.
pub async fn find_present(
    translator: &Translator,
    pairs: &mut [Pair],
    report: &mut Report,
) -> Result<()> {
    let target = &translator.target;
    let mut tables = target.tables().await?;
    let is_wanted = |pair: &Pair, name: &_| pair.origin != Origin::Native && pair.to.name == *name;
    tables.retain(|table| pairs.iter().any(|pair| is_wanted(pair, &table.name)));
    if tables.is_empty() {
        return Ok(());
    }
    report.findings.extend(target.check_writing(&tables).await?);
    for table in &tables {
        if target.has_rows(table).await? {
            let message = format!("{} already holds rows on the target", table.name);
            let remedy = "use another target, or if its rows may go, delete them";
            report.block(format!("rows:{}", table.name), message, remedy);
        }
    }
    for design in target.design().await?.tables {
        if let Some(pair) = pairs.iter_mut().find(|pair| is_wanted(pair, &design.name)) {
            (pair.origin, pair.to) = (Origin::Present, design);
        }
    }
    Ok(())
}

/// For a `CREATE TABLE` and any `CREATE INDEX` after it. Nothing else could be undone.
pub fn steps(translator: &Translator, pair: &Pair, report: &mut Report) -> Vec<Step> {
    let (table, name) = (&pair.from.name, &pair.to.name);
    let sql = translator.mapping.table(table).create.as_deref().unwrap_or_default();
    let all = pieces(sql, translator.target.engine() == Engine::MySql);
    let mut steps = Vec::new();
    for (place, words) in all.split(|piece| *piece == ";").filter(|it| !it.is_empty()).enumerate() {
        let head: Vec<_> = words.iter().take_while(|word| !word.starts_with('(')).collect();
        let has =
            |place: usize, word| head.get(place).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let is_expected =
            if place == 0 { has(1, "TABLE") } else { has(1, "INDEX") || has(2, "INDEX") };
        let is_elsewhere = name.schema.is_empty() && head.contains(&&".");
        if !has(0, "CREATE") || !is_expected || is_elsewhere {
            report.block(
                format!("create:{table}"),
                format!("the create: of {table} does more than define {name}"),
                format!("write CREATE TABLE {name} (...), and after it only CREATE INDEX"),
            );
            return Vec::new();
        }
        let step = translator.target.given_step(name, span(sql, words));
        steps.push(match place {
            0 => step,
            _ => Step { phase: Phase::Indexes, undo: None, ..step },
        });
    }
    steps
}

/// Finds what keeps the user's table from taking the source's rows.
pub fn check(pair: &Pair, job: Job, report: &mut Report) {
    let (table, to) = (&pair.from.name, &pair.to);
    let mut problems = Vec::new();
    for (from, output) in pair.read.iter().zip(&pair.projection.outputs) {
        let name = &output.name;
        match to.column(name) {
            None => problems.push(format!("lacks column {name}")),
            Some(to) if to.generated.is_some() && from.generated.is_none() => {
                problems.push(format!("generates column {name}"));
            }
            Some(_) => {}
        }
    }
    let is_output = |name: &str| pair.projection.outputs.iter().any(|output| output.name == name);
    for extra in to.columns.iter().filter(|column| !is_output(&column.name)) {
        if !(extra.nullable
            || extra.default.is_some()
            || extra.numbered
            || extra.generated.is_some())
        {
            problems
                .push(format!("has a column {} that is NOT NULL and has no default", extra.name));
        }
    }
    let remedy = match pair.origin {
        Origin::Given => format!("change the create: of {table} in the spec"),
        _ => format!("alter {} on the target, or drop it and let Segue create it", to.name),
    };
    if !problems.is_empty() {
        let message = format!("on the target, {} {}", to.name, problems.join(" and "));
        report.block(format!("columns:{table}"), message, remedy);
    } else if let Ok(key) = pair.names(&pair.listed.key)
        && job == Job::Move
        && !key.is_empty()
        && !to.is_unique_on(&key)
    {
        let message =
            format!("on the target, {} lacks the source's key ({})", to.name, key.join(", "));
        report.block(format!("key:{table}"), message, remedy);
    }
}
