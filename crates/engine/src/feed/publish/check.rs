//! What would keep a source from being published.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{blocker, from_error, warning};
use segue_core::{Error, Finding, Job, Plan, Result, Table, TableMapping};
use segue_mapping::{ColumnSpec, SpecFile};

use super::Publish;

const MOST_TOPIC_BYTES: usize = 249;
/// The kinds of a source's findings that concern only a fence, a switch or another database.
const OF_MOVES: &[&str] = &[
    "all-tables",
    "consumer",
    "crossing",
    "fence",
    "fenced",
    "fires-twice",
    "jobs",
    "large-objects",
    "read-large-objects",
    "replica-role",
    "subscription",
    "unlogged",
    "user-mapping",
];

pub fn require_only_value_rules(spec: &SpecFile) -> Result<()> {
    let is_kept = |column: &ColumnSpec| {
        column.rename.is_none() && column.type_name.as_ref().is_none_or(|name| name == "string")
    };
    let reshapes = spec.tables.values().any(|table| {
        let own = [&table.rename, &table.filter, &table.select, &table.create];
        own.iter().any(|setting| setting.is_some())
            || !table.columns.values().all(is_kept)
            || !table.fields.is_empty()
    });
    match reshapes {
        true => Err(Error::usage("a spec cannot rename, filter or reshape what goes to Kafka")
            .hint("keep only zero_dates, and for columns `unfit: set-null` and `type: string`")),
        false => Ok(()),
    }
}

pub async fn plan(feed: &Publish) -> Result<Plan> {
    let (source, topics) = tokio::join!(feed.source.examine(feed.job), feed.broker.topics());
    let (source, mut plan) = (source?, Plan::default());
    let matters = |it: &Finding| !OF_MOVES.contains(&it.id.split(':').next().unwrap_or_default());
    plan.findings.extend(source.findings.into_iter().filter(matters));
    let present = BTreeSet::from_iter(topics.clone().unwrap_or_default());
    plan.findings.extend(topics.err().map(|error| from_error("connect:target", error, "fix that")));
    if source.usable {
        plan.tables = feed.source.tables().await?;
        plan.findings.extend(of_tables(feed, &plan.tables));
        for table in plan.tables.iter().filter(|it| it.is_keyed() && feed.job == Job::Move) {
            let (name, topic) = (&table.name, feed.origin.topic(&table.name));
            if present.contains(&topic) && feed.has_messages(table).await? {
                plan.findings.push(warning(
                    format!("used-topic:{name}"),
                    format!("{topic} has messages, of which those for rows that {name} no longer has stay in force"),
                    "delete the topic first, or void them later with segue verify --repair",
                ));
            }
        }
        let mapping = |table: &Table| TableMapping {
            from: table.name.to_string(),
            to: feed.origin.topic(&table.name),
            columns: Vec::new(),
        };
        // Otherwise the topics are named after the workflow, which `check` is not told.
        if feed.broker.path().is_some() {
            plan.mappings = plan.tables.iter().map(mapping).collect();
        }
    }
    Ok(plan)
}

pub fn of_tables(feed: &Publish, tables: &[Table]) -> Vec<Finding> {
    let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
    let mistakes = feed.mapping.mistakes(&names).into_iter();
    let mut findings: Vec<_> = mistakes.map(|it| from_error("spec", it, "correct it")).collect();
    let mut taken = BTreeMap::new();
    for table @ Table { name, .. } in tables {
        let topic = feed.origin.topic(name);
        let mut refuse = |kind: &str, message: String, fix: &str| {
            let remedy = format!("{fix}, or leave it out with --exclude-tables");
            findings.push(blocker(format!("{kind}:{name}"), message, remedy));
        };
        // Kafka does not tell these two characters apart.
        if let Some(other) = taken.insert(topic.replace('.', "_"), name) {
            refuse("topic", format!("{other} and {name} would share topic {topic}"), "rename one");
        } else if topic.len() > MOST_TOPIC_BYTES {
            refuse("topic", format!("the name {topic} is too long for a topic"), "shorten it");
        }
        if !table.streamed && feed.job == Job::Move {
            refuse("unlogged", format!("the log has no changes to {name}"), "make it logged");
        }
        for column in feed.mapping.table(name).columns.keys() {
            if !table.columns.iter().any(|it| it.name == *column) {
                let message = format!("in the spec: {name} has no column {column}");
                findings.push(blocker("spec", message, "correct it"));
            }
        }
        for column in table.columns.iter().filter(|column| column.generated) {
            if !feed.source.declaration(table, &column.name).is_always_logged {
                findings.push(warning(
                    format!("generated:{name}"),
                    format!("the messages of {name} lack the generated column {}", column.name),
                    "have consumers work it out",
                ));
            }
        }
    }
    findings
}
