//! The rows that a topic's messages add up to, as a hash of each value.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Result;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Difference, DifferenceKind, TableReport};

const MOST_EXAMPLES: usize = 10;

/// Which of the keys are looked at.
pub struct Share {
    pub index: u64,
    pub count: u64,
}

pub struct Fold {
    share: Share,
    has_schemas: bool,
    /// By key, or in a table without one by the whole row.
    rows: HashMap<Box<str>, Folded>,
}

#[derive(Default)]
struct Folded {
    partition: u32,
    copies: i64,
    /// In the order of the columns' names.
    values: Vec<u64>,
}

#[derive(Deserialize)]
struct WithSchema<'a> {
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Payload<'a> {
    op: char,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
}

/// A document is one value.
fn values(row: &RawValue) -> Result<BTreeMap<String, &RawValue>> {
    match row.get().starts_with('{') {
        true => serde_json::from_str(row.get()),
        false => Ok([("document".to_owned(), row)].into()),
    }
}

fn hash(value: &RawValue) -> u64 {
    xxh3_64(value.get().as_bytes())
}

fn note(report: &mut TableReport, kind: DifferenceKind, key: &str, columns: Vec<String>) {
    report.differences += 1;
    if report.examples.len() < MOST_EXAMPLES {
        report.examples.push(Difference { kind, key: key.to_owned(), columns });
    }
}

impl Fold {
    pub fn new(share: Share, has_schemas: bool) -> Self {
        Self { share, has_schemas, rows: HashMap::default() }
    }

    fn payload<'a>(&self, message: Option<&'a [u8]>) -> Result<Option<&'a RawValue>> {
        let parse = |message| match self.has_schemas {
            true => serde_json::from_slice(message).map(|it: WithSchema<'_>| it.payload),
            false => serde_json::from_slice(message),
        };
        message.map(parse).transpose()
    }

    fn covers(&self, key: &RawValue) -> bool {
        hash(key) % self.share.count == self.share.index
    }

    pub fn apply(
        &mut self,
        partition: u32,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let key = self.payload(key)?.filter(|key| key.get() != "null");
        if key.is_some_and(|key| !self.covers(key)) {
            return Ok(());
        }
        let change = self.payload(value)?.map(|it| serde_json::from_str::<Payload<'_>>(it.get()));
        match (key, change.transpose()?) {
            (_, Some(Payload { op: 't', .. })) => {
                self.rows.retain(|_, it| it.partition != partition)
            }
            (Some(key), Some(Payload { op, after: Some(row), .. })) => {
                let folded = self.rows.entry(key.get().into()).or_default();
                let value = |(place, value): (usize, &RawValue)| {
                    let is_unchanged = op == 'u' && segue_envelope::is_placeholder(value.get());
                    folded
                        .values
                        .get(place)
                        .copied()
                        .filter(|_| is_unchanged)
                        .unwrap_or(hash(value))
                };
                let values = values(row)?.into_values().enumerate().map(value).collect();
                *folded = Folded { partition, copies: 1, values };
            }
            (Some(key), _) => drop(self.rows.remove(key.get())),
            (None, Some(Payload { before, after, .. })) => {
                for (row, change) in [(before, -1), (after, 1)] {
                    if let Some(row) = row.filter(|row| self.covers(row)) {
                        self.rows.entry(row.get().into()).or_default().copies += change;
                    }
                }
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// Takes out the row that this message reads from the table, and notes how it differs.
    pub fn expect(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        report: &mut TableReport,
    ) -> Result<()> {
        let (key, payload) = (self.payload(key)?, self.payload(value)?.map_or("", RawValue::get));
        let Some(row) = serde_json::from_str::<Payload<'_>>(payload)?.after else { return Ok(()) };
        let name = key.unwrap_or(row);
        if !self.covers(name) {
            return Ok(());
        }
        report.rows += 1;
        let Some(folded) = self.rows.get_mut(name.get()).filter(|it| it.copies > 0) else {
            note(report, DifferenceKind::Missing, name.get(), Vec::new());
            return Ok(());
        };
        folded.copies -= 1;
        let values = values(row)?.into_iter().enumerate().filter(|_| key.is_some());
        let differing = values.filter(|(place, it)| folded.values.get(*place) != Some(&hash(it.1)));
        let columns: Vec<_> = differing.map(|(_, (column, _))| column).collect();
        if !columns.is_empty() {
            note(report, DifferenceKind::Changed, name.get(), columns);
        }
        Ok(())
    }

    pub fn report_rest(self, report: &mut TableReport) {
        for (key, _) in self.rows.iter().filter(|(_, folded)| folded.copies != 0) {
            note(report, DifferenceKind::Extra, key, Vec::new());
        }
    }
}
