//! Views, routines, triggers and events, in one shape.

use std::collections::BTreeSet;

use super::text::edit::{Edit, edited, tokens};
use super::text::names::mentioned;
use crate::catalog::{Object, Objects};
use crate::helpers::Helpers;
use crate::programs::{Context, quote_definer};
use crate::sql::{quote_ident, table_name};

#[derive(Debug, Clone)]
pub struct Program {
    /// Such as `VIEW` or `PACKAGE BODY`.
    pub kind: String,
    pub name: String,
    /// Of a trigger.
    pub table: Option<String>,
    pub context: Context,
    /// As a `DEFINER` clause has it.
    pub definer: String,
    /// The statement that creates it, before and after that clause.
    head: String,
    tail: String,
    /// The tables, views and routines that it may use, in lower case.
    pub mentions: BTreeSet<String>,
}

impl Program {
    /// Routines, views, triggers and events, in that order. With `guard`, triggers and events are
    /// as they must be while that workflow runs. Those that the account cannot read are left out.
    pub fn all(objects: &Objects, database: &str, guard: Option<&Helpers>) -> Vec<Self> {
        let (views, routines): (Vec<_>, Vec<_>) =
            objects.plain.iter().partition(|it| it.kind == "VIEW");
        let plain = routines.into_iter().chain(views).filter_map(|object| {
            let Object { kind, name, create, context } = object;
            Self::parse(kind, name, create, context.as_ref()?, database)
        });
        let triggers = objects.triggers.iter().filter_map(|it| {
            let body = if guard.is_some() { it.guarded_body() } else { it.body.clone() };
            let create =
                format!("CREATE DEFINER={} {}", quote_definer(&it.definer), it.definition(&body));
            let program = Self::parse("TRIGGER", &it.name, &create, &it.context, database)?;
            Some(Self { table: Some(it.table.clone()), ..program })
        });
        let events = objects.events.iter().filter_map(|it| {
            let body = guard.map_or_else(|| it.body.clone(), |helpers| it.guarded_body(helpers));
            Self::parse("EVENT", &it.name, &format!("{} {body}", it.head), &it.context, database)
        });
        plain.chain(triggers).chain(events).collect()
    }

    fn parse(
        kind: &str,
        name: &str,
        create: &str,
        context: &Context,
        database: &str,
    ) -> Option<Self> {
        let sql_mode = context.sql_mode.as_deref().unwrap_or_default();
        let tokens = tokens(create, sql_mode);
        let clause = &tokens[tokens.iter().position(|token| token.is("DEFINER"))?..];
        let (definer, last) = match clause {
            [_, _, user, at, host, ..] if at.is("@") => {
                (format!("{}@{}", user.name()?, host.name()?), host)
            }
            [_, _, role, ..] => (format!("{}@", role.name()?), role),
            _ => return None,
        };
        let tail = &create[last.end()..];
        let mentions = mentioned(tail, sql_mode, database);
        Some(Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
            table: None,
            context: context.clone(),
            definer: quote_definer(&definer),
            head: create[..clause[0].start].to_owned(),
            tail: tail.to_owned(),
            mentions,
        })
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.kind, table_name(&self.name))
    }

    pub fn sql_mode(&self) -> &str {
        self.context.sql_mode.as_deref().unwrap_or_default()
    }

    /// Whether other programs can use it by its name.
    pub fn is_named(&self) -> bool {
        !matches!(self.kind.as_str(), "TRIGGER" | "EVENT")
    }

    /// Without its definer, it belongs to the account that runs this.
    pub fn create(&self, with_definer: bool) -> String {
        let Self { head, definer, tail, .. } = self;
        if with_definer {
            format!("{head}DEFINER={definer}{tail}")
        } else {
            format!("{head}{tail}")
        }
    }

    pub fn drop(&self) -> String {
        format!("DROP {} IF EXISTS {}", self.kind, quote_ident(&self.name))
    }

    pub fn is_enabled_event(&self) -> bool {
        self.disabled().tail != self.tail
    }

    /// The same, but that an event never runs.
    pub fn disabled(&self) -> Self {
        let tokens = tokens(&self.tail, self.sql_mode());
        let head = tokens.iter().take_while(|token| self.kind == "EVENT" && !token.is("DO"));
        let edits = head.filter(|it| it.is("ENABLE")).map(|it| Edit::replace(it, "DISABLE"));
        Self { tail: edited(&self.tail, edits.collect()), ..self.clone() }
    }
}

/// Moves each view behind those that it reads, and keeps the order otherwise.
pub fn in_order(mut waiting: Vec<Program>) -> Vec<Program> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let reads = |view: &Program, other: &Program| {
            view.kind == "VIEW"
                && other.kind == "VIEW"
                && view.name != other.name
                && view.mentions.contains(&other.name.to_lowercase())
        };
        let is_ready = |program: &Program| !waiting.iter().any(|other| reads(program, other));
        ordered.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or(0)));
    }
    ordered
}
