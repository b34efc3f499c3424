//! Plans the steps from one usable side to another, and rehearses them.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{for_later, some_of, warning};
use segue_core::{Error, Finding, Job, Plan, Result, Table};

use super::plan::port_between;
use super::program::{Program, in_order};
use super::scope::{CROSSING_FIX, Scope};
use super::script::Script;
use super::side::{self, Scratch};
use super::text::port::Port;
use super::text::table::{TableParts, with_type};
use super::{accounts, fidelity, namesakes, rehearsal, supplied, switch, values};
use crate::MySql;
use crate::catalog::{Attribute, Objects, details};
use crate::helpers::Helpers;
use crate::sql::table_name;

pub struct Pair<'a> {
    pub source: &'a MySql,
    pub target: &'a MySql,
    pub job: Job,
    /// The source's selected ones.
    pub objects: &'a Objects,
}

impl Pair<'_> {
    pub async fn study(&self, plan: &mut Plan) -> Result<()> {
        let Self { source, target, job, .. } = *self;
        let (port, collation) = port_between(source, target).await?;
        if !plan.creates_target {
            supplied::check(target, job, plan).await?;
            plan.findings.extend(supplied::other_collation(target, &collation).await?);
        }
        let mut script = self.script(&port, plan).await?;
        plan.findings.extend(fidelity::idle_events(source, target, &script, job).await?);
        if !plan.creates_target {
            plan.findings.extend(namesakes::leave_out(target, &mut script, self.guard()).await?);
        }
        for table in &plan.tables {
            let is_generated = |it: &Attribute| it.generation.is_some();
            if details(table).attributes.iter().any(is_generated) {
                plan.findings
                    .extend(values::zoned_columns(source, table, &self.parts(table)?).await?);
            }
        }
        plan.findings.extend(fidelity::check(source, target, &script, &plan.tables).await?);

        match Scratch::create(target, &collation).await? {
            Ok(scratch) => {
                let result = self.rehearse(&scratch, &mut script, plan).await;
                scratch.remove().await?;
                result?;
            }
            Err(finding) if plan.creates_target => plan.findings.push(finding),
            Err(Finding { message, remedy, .. }) => {
                let message = format!("the target's schema was not rehearsed: {message}");
                plan.findings.push(warning("unrehearsed", message, remedy));
                plan.findings.extend(give_up_definers(target, &mut script).await?);
            }
        }
        plan.steps = script.table_steps(target.name());
        plan.steps.extend(script.programs.iter().map(|it| script.program_step(it, target.name())));
        accounts::carry(source, target, &script, plan).await?;

        if job == Job::Move {
            let way_back = switch::no_way_back(source, target, &plan.tables).await?;
            plan.findings.extend(way_back.into_iter().map(for_later));
        }
        Ok(())
    }

    fn guard(&self) -> Option<&Helpers> {
        (self.job == Job::Move).then_some(&*self.target.helpers)
    }

    async fn script<'a>(&'a self, port: &'a Port, plan: &mut Plan) -> Result<Script<'a>> {
        let source = self.source;
        let everything = self.everything().await?;
        let programs = Program::all(&everything, source.name(), self.guard());
        let tables = everything.plain.iter().filter(|object| object.kind == "TABLE");
        let tables = tables.map(|table| table.name.as_str()).collect();
        let (mut programs, crossings) = Scope { db: source, programs: &programs, tables }.cut();
        plan.findings.extend(crossings);
        let is_supplied = |table: &String| plan.supplied.contains(&table_name(table));
        programs.retain(|it| !it.table.as_ref().is_some_and(is_supplied));

        let mut tables = Vec::new();
        for table in plan.tables.iter().filter(|table| !plan.supplied.contains(&table.name)) {
            let mut parts = self.parts(table)?;
            parts.foreign_keys.retain(|key| {
                let is_inside = key.parent_database.is_none() && source.selects(&key.parent);
                let (child, name, parent) = (&table.name, &key.name, table_name(&key.parent));
                plan.findings.extend((!is_inside).then(|| {
                    let message =
                        format!("foreign key {name} of {child} leads to {parent}, which stays");
                    let id = format!("crossing:{child}.{name}");
                    Finding::choice(id, message, CROSSING_FIX, "leave it out of the target")
                }));
                is_inside
            });
            tables.push((table.name.name.clone(), parts));
        }
        let mut there = self.target.server_session().await?;
        Ok(Script {
            adds_defaults: !there.holds("@@explicit_defaults_for_timestamp").await?,
            tables,
            programs: in_order(programs),
            given_up: BTreeSet::new(),
            port,
            source_database: source.name(),
            source_objects: everything.plain.iter().map(|it| it.name.to_lowercase()).collect(),
        })
    }

    /// The selected objects and, if the account may see them, the others.
    async fn everything(&self) -> Result<Objects> {
        if self.source.selection.is_everything() {
            return Ok(self.objects.clone());
        }
        match self.source.whole().objects().await {
            Err(error) if !error.is_transient() => Ok(self.objects.clone()),
            objects => objects,
        }
    }

    fn parts(&self, table: &Table) -> Result<TableParts> {
        let name = &table.name;
        let object =
            self.objects.plain.iter().find(|it| it.kind == "TABLE" && it.name == name.name);
        let object =
            object.ok_or_else(|| Error::transient("the schema on the source is changing"))?;
        let parts = TableParts::parse(&object.create, &table.key);
        let mut parts = parts
            .ok_or_else(|| Error::failed(format!("cannot understand the definition of {name}")))?;
        // The catalog has read the labels as they are, and not as they are printed.
        for (clause, column) in parts.body.iter_mut().zip(&details(table).attributes) {
            if !column.labels.is_empty() {
                *clause = with_type(clause, &column.column_type);
            }
        }
        Ok(parts)
    }

    async fn rehearse(
        &self,
        scratch: &Scratch,
        script: &mut Script<'_>,
        plan: &mut Plan,
    ) -> Result<()> {
        if plan.creates_target {
            plan.findings.extend(side::check_creating(&scratch.db, self.job).await?);
        } else {
            rehearsal::borrow(scratch, self.target).await?;
        }
        plan.findings.extend(give_up_definers(&scratch.db, script).await?);
        let refused = rehearsal::tables(scratch, script, &plan.tables).await?;
        for (label, finding) in rehearsal::programs(scratch, script, !refused.is_empty()).await? {
            script.programs.retain(|program| program.label() != label);
            plan.findings.push(finding);
        }
        plan.findings.extend(refused);
        Ok(())
    }
}

async fn give_up_definers(db: &MySql, script: &mut Script<'_>) -> Result<Vec<Finding>> {
    let mut defined = BTreeMap::<_, Vec<_>>::new();
    for program in &script.programs {
        defined.entry(program.definer.clone()).or_default().push(program.label());
    }
    let mut findings = Vec::new();
    for (definer, labels) in defined {
        let Some(fix) = side::lacks_to_define(db, &definer).await? else { continue };
        findings.push(Finding::choice(
            format!("definer:{}", definer.replace('`', "")),
            format!("the target will not take {definer} as the definer of {}", some_of(&labels)),
            fix,
            "have them run with the rights of Segue's account",
        ));
        script.given_up.insert(definer);
    }
    Ok(findings)
}
