//! Turns one topic's messages into changes to its table.

use std::io::Write;

use segue_core::{Error, Message, Result, Row, Unfit};
use segue_envelope::read::{Change, Decoder, Format, Operation, Record};
use sha2::{Digest, Sha256};

use super::batch::Batch;
use super::layout::{Layout, row_of};
use super::records::{Followed, Mark};

#[derive(Default)]
pub struct Topic {
    pub followed: Followed,
    pub layout: Option<Layout>,
    /// Whether its table was found not to exist, so that deletes have nothing to do.
    pub lacks_table: bool,
    pub batch: Batch,
    /// Whether `followed` is ahead of what is stored.
    pub has_moved: bool,
    /// Whether a partition has to be read from its start again.
    pub is_rewound: bool,
    /// Whether the last batch was large and had only new rows.
    pub only_grows: bool,
    decoder: Decoder,
    plain: Vec<u8>,
    key: Vec<u8>,
    row: Vec<u8>,
}

impl Topic {
    pub fn new(followed: Followed) -> Self {
        Self { followed, ..Self::default() }
    }

    /// `None` if the message changes no row. `room` is for what the change has beside the message.
    pub fn decode<'a>(
        &mut self,
        message: &'a Message,
        room: &'a mut Vec<u8>,
    ) -> Result<Option<Change<'a>>> {
        let (key, value) = (message.key.as_deref(), message.value.as_deref());
        if let (None, Some(value)) = (self.followed.format, value) {
            let unknown = || {
                Error::failed("it is neither a change in Debezium's JSON nor plain text")
                    .hint("add ?format=plain to the source's URL to store each value as it is")
            };
            self.followed.format = Some(self.decoder.recognize(key, value).ok_or_else(unknown)?);
        }
        let is_object = key.is_some_and(|key| key.starts_with(b"{"));
        match self.followed.format {
            Some(Format::Notes) => Ok(None),
            _ if key.is_none() && value.is_none() => Ok(None),
            format if format == Some(Format::Envelope) || (format.is_none() && is_object) => {
                let change = self.decoder.change(key, value);
                let mut change = change.map_err(|Unfit(why)| Error::failed(format!("it {why}")))?;
                self.followed.has_documents |= change.origin.is_document();
                if value.is_none() && self.followed.has_documents {
                    change.key = change.key.map(Record::id);
                }
                Ok(Some(change))
            }
            _ => {
                room.clear();
                let _ = write!(room, "{} {}", message.partition.number, message.offset);
                if let (None, Some(value)) = (key, value) {
                    let _ = write!(room, " {:x}", Sha256::digest(value));
                }
                let mut words = room.split(|byte| *byte == b' ');
                let [partition, offset, digest] =
                    [(); 3].map(|()| words.next().unwrap_or_default());
                Ok(Some(Change::plain(key.unwrap_or(digest), value, [partition, offset])))
            }
        }
    }

    pub fn is_ready_for(&self, change: &Change<'_>) -> bool {
        match &self.layout {
            Some(layout) => layout.suits(change),
            None => self.lacks_table && row_of(change).is_none(),
        }
    }

    /// Adds the whole change to the batch, or fails and leaves all as it was.
    pub fn add(&mut self, message: &Message, change: &Change<'_>) -> Result<()> {
        let (number, origin) = (message.partition.number as usize, &change.origin);
        if change.operation == Operation::Truncate {
            return self.truncate(message, change);
        }
        let has_partitions = self.followed.marks.len() > 1;
        let mark = &mut self.followed.marks[number];
        if has_partitions && self.followed.cut.is_some_and(|cut| cut.covers(origin, &mark.seen)) {
            mark.is_in_doubt = false;
            return Ok(());
        }
        if mark.is_in_doubt && origin.logged_at().is_some() {
            return Err(Error::failed(
                "the broker may have discarded changes that follow a truncation",
            )
            .hint("have the producer send all rows to a new topic, and start over"));
        }
        match &change.key {
            _ if self.layout.is_none() => {}
            Some(key) => self.add_keyed(message, key, change)?,
            None => self.add_keyless(message, change)?,
        }
        self.followed.marks[number].seen.note(origin);
        Ok(())
    }

    fn add_keyed(
        &mut self,
        message: &Message,
        key: &Record<'_>,
        change: &Change<'_>,
    ) -> Result<()> {
        let Self { layout, batch, decoder, plain, followed, .. } = self;
        let Some(Layout { key: Some(keys), row: rows, .. }) = layout else { return Ok(()) };
        if key.members.iter().any(|(_, value)| value.is_none()) {
            return Err(Error::failed("its key has a NULL"));
        }
        keys.cells(key, false, plain, &mut self.key)?;
        let (key, origin) = (Row(&self.key), &change.origin);
        let after = change.after.as_ref().filter(|_| change.operation != Operation::Delete);
        match after.zip(rows.as_ref()) {
            Some((after, rows)) => {
                let is_partial = change.operation != Operation::Read && !origin.is_mysql();
                rows.cells(after, is_partial, plain, &mut self.row)?;
            }
            None if change.operation == Operation::Delete || origin.is_document() => {}
            None => return Err(Error::failed("it has no row")),
        }
        let seen = &mut followed.marks[message.partition.number as usize].seen;
        let is_repeat = change.operation != Operation::Read && seen.is_repeat(message, origin);
        batch.vanished.remove(key.0);
        if change.operation == Operation::Delete {
            batch.keyed.delete(key);
        } else if after.is_none() {
            batch.vanished.insert(key.0.into());
        } else {
            let (row, mut old_key) = (Row(&self.row), Vec::new());
            let headers = message.headers.iter().map(|(name, value)| (name.as_str(), &value[..]));
            if !row.is_complete()
                && let Some(old) = decoder.old_key(headers).filter(|old| keys.suits(old))
                && keys.cells(&old, false, plain, &mut old_key).is_ok()
            {
                batch.keyed.rekey(Row(&old_key), key);
            }
            batch.keyed.put_or_repeat(key, row, is_repeat);
        }
        Ok(())
    }

    /// Such a change does harm if it is applied twice, and only one partition can show that it is.
    fn add_keyless(&mut self, message: &Message, change: &Change<'_>) -> Result<()> {
        const GIVE_KEY: &str =
            "give the source's table a key, or the connector message.key.columns";
        let number = message.partition.number as usize;
        if self.followed.keyless_partition.is_some_and(|home| home != number) {
            return Err(Error::failed(
                "its table has no key, and its changes are in several partitions",
            )
            .hint(format!("{GIVE_KEY}, or the topic one partition")));
        }
        let rows = self.layout.as_ref().and_then(|layout| layout.row.as_ref());
        let mut cells = |record: &Option<Record<'_>>, is_partial| {
            let partial = || {
                Error::failed("it has neither a key nor the whole row")
                    .hint(format!("{GIVE_KEY}, or have the source log whole rows"))
            };
            let ((record, rows), mut row) =
                (record.as_ref().zip(rows).ok_or_else(partial)?, Vec::new());
            rows.cells(record, is_partial, &mut self.plain, &mut row).map(|()| row)
        };
        let (before, after) = match change.operation {
            Operation::Delete => (Some(cells(&change.before, false)?), None),
            Operation::Update => {
                let before = cells(&change.before, false)?;
                let after =
                    Row(&cells(&change.after, !change.origin.is_mysql())?).over(Row(&before));
                (Some(before), Some(after))
            }
            _ => (None, Some(cells(&change.after, false)?)),
        };
        self.followed.keyless_partition = Some(number);
        let seen = &mut self.followed.marks[number].seen;
        match change.operation {
            Operation::Read if seen.begins_snapshot(&change.origin) => self.batch.truncate(),
            Operation::Read => {}
            _ if seen.is_repeat(message, &change.origin) => return Ok(()),
            _ => {}
        }
        before.into_iter().for_each(|row| self.batch.add_keyless(false, row));
        after.into_iter().for_each(|row| self.batch.add_keyless(true, row));
        Ok(())
    }

    /// Empties the table. Partitions that are behind then leave out what came earlier, and those
    /// that were ahead are read again.
    fn truncate(&mut self, message: &Message, change: &Change<'_>) -> Result<()> {
        let number = message.partition.number as usize;
        let Followed { marks, cut: last, keyless_partition, .. } = &mut self.followed;
        let is_keyless_home = *keyless_partition == Some(number);
        if is_keyless_home && marks[number].seen.is_repeat(message, &change.origin) {
            return Ok(());
        }
        let (is_alone, cut) =
            (marks.len() == 1 || is_keyless_home, marks[number].seen.cut(&change.origin));
        if cut.is_none() && !is_alone {
            return Err(Error::failed(
                "it truncates, and does not say where in the other partitions",
            )
            .hint("keep the `source` of each message, or give the topic one partition"));
        }
        let news = cut.filter(|cut| last.is_none_or(|last| cut.follows(&last)));
        if (is_alone || news.is_some()) && self.layout.is_some() {
            self.batch.truncate();
        }
        let Some(cut) = news else { return Ok(()) };
        *last = Some(cut);
        for mark in marks.iter_mut().filter(|mark| !is_alone && cut.was_overtaken(&mark.seen)) {
            *mark = Mark { is_in_doubt: true, ..Mark::default() };
            self.is_rewound = true;
        }
        Ok(())
    }
}
