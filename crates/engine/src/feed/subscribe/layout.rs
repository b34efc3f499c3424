//! How the keys and rows of one version of a topic's messages become a table's cells.

use segue_core::design::TableDesign;
use segue_core::{Cell, Codec, Designer, Error, Kind, Result, Row, Table, Unfit};
use segue_envelope::read::{Change, Fields, Form, Record};
use segue_mapping::fit;
use segue_mapping::plain::without_spare_zeros;

pub struct Layout {
    /// With the messages' columns and key.
    pub table: Table,
    pub key: Option<Reading>,
    /// `None` as long as only deletes and truncations have come.
    pub row: Option<Reading>,
}

pub struct Reading {
    fields: Option<Fields>,
    /// `None` for a column that the target computes.
    members: Vec<(String, Option<Member>)>,
    is_mysql: bool,
}

struct Member {
    form: Form,
    /// The column's, and the one to spell values for, since a column may take any.
    kind: Kind,
    spelling: Kind,
    codec: Option<Box<dyn Codec>>,
}

/// A record that has the columns of the table, if the message has one.
pub fn row_of<'c, 'a>(change: &'c Change<'a>) -> Option<&'c Record<'a>> {
    change.after.as_ref().or(change.before.as_ref())
}

impl Layout {
    /// `design` has the kinds that a column's type only suggests.
    pub fn new(
        target: &dyn Designer,
        listed: &Table,
        design: Option<&TableDesign>,
        change: &Change<'_>,
    ) -> Result<Self> {
        let is_mysql = change.origin.is_mysql();
        let column = |name: &str| listed.columns.iter().find(|column| column.name == name);
        let member = |record: &Record<'_>, name: &str| {
            let column = column(name).filter(|column| !column.generated)?;
            let kind = target.kind(listed, name);
            let form = record.form(name).cloned().unwrap_or_else(|| {
                let suggested = design.and_then(|design| design.column(name));
                Form::untyped(suggested.map_or(&kind, |it| &it.kind).clone(), &column.type_name)
            });
            let own = form.kind(is_mysql);
            let codec = target.codec(listed, name, &own);
            let spelling = if kind == Kind::Any { own } else { kind.clone() };
            Some(Member { form, kind, spelling, codec })
        };
        let reading = |record: &Record<'_>| {
            let members = record.names().map(|name| (name.to_owned(), member(record, name)));
            Reading { fields: record.fields.clone(), members: members.collect(), is_mysql }
        };
        let key: Vec<_> = change.key.iter().flat_map(Record::names).map(str::to_owned).collect();
        let is_written = |name: &String| column(name).is_some_and(|column| !column.generated);
        let is_key = key.len() == listed.key.len() && key.iter().all(|it| listed.key.contains(it));
        if !(key.is_empty() || (is_key && key.iter().all(is_written))) {
            let (name, key) = (&listed.name, key.join(", "));
            return Err(Error::failed(format!(
                "the key of {name} is not that of the message, ({key})"
            ))
            .hint(format!("give {name} the primary key ({key}), on columns that can be written")));
        }
        let mut table = Table { key, ..listed.clone() };
        if let Some(record) = row_of(change).or(change.key.as_ref()) {
            let mut columns: Vec<_> = record.names().filter_map(column).cloned().collect();
            columns.retain(|column| !column.generated);
            let count = |name: &String| columns.iter().filter(|it| it.name == *name).count();
            let mut names = table.key.iter().chain(columns.iter().map(|column| &column.name));
            if let Some(name) = names.find(|name| count(name) != 1) {
                return Err(Error::failed(format!("its row does not have column {name} once")));
            }
            table.columns = columns;
        }
        Ok(Self { table, key: change.key.as_ref().map(reading), row: row_of(change).map(reading) })
    }

    pub fn suits(&self, change: &Change<'_>) -> bool {
        let suits = |reading: &Option<Reading>, record: &Record<'_>| {
            reading.as_ref().is_some_and(|reading| reading.suits(record))
        };
        let mut rows = change.after.iter().chain(&change.before);
        let has_key = match &change.key {
            Some(key) => suits(&self.key, key),
            None => self.key.is_none() || row_of(change).is_none(),
        };
        has_key && rows.all(|row| suits(&self.row, row))
    }
}

impl Reading {
    pub fn suits(&self, record: &Record<'_>) -> bool {
        let has_same_schema = match (&self.fields, &record.fields) {
            (Some(ours), Some(theirs)) => Fields::ptr_eq(ours, theirs) || ours == theirs,
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        has_same_schema && record.names().eq(self.members.iter().map(|(name, _)| name.as_str()))
    }

    /// Replaces `row` with the cells of `record`. `is_partial` if the log may have left some out.
    pub fn cells(
        &self,
        record: &Record<'_>,
        is_partial: bool,
        plain: &mut Vec<u8>,
        row: &mut Vec<u8>,
    ) -> Result<()> {
        row.clear();
        for ((name, member), (_, value)) in self.members.iter().zip(&record.members) {
            match (member, value) {
                (None, _) => {}
                (_, None) => Cell::Null.write(row),
                (Some(member), Some(value)) if is_partial && member.form.is_unavailable(value) => {
                    Cell::Unchanged.write(row);
                }
                (Some(member), Some(value)) => {
                    plain.clear();
                    let written = member.write(value, self.is_mysql, plain, row);
                    written.map_err(|unfit| member.refusal(name, value, plain, unfit))?;
                }
            }
        }
        Ok(())
    }
}

impl Member {
    #[inline]
    fn write(
        &self,
        value: &[u8],
        is_mysql: bool,
        spelled: &mut Vec<u8>,
        row: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        self.form
            .write(value, &self.spelling, is_mysql, spelled)
            .inspect_err(|_| spelled.clear())?;
        let is_decimal = matches!(self.form, Form::Decimal { .. } | Form::VariableDecimal)
            || matches!(self.spelling, Kind::Decimal(_));
        let plain = if is_decimal { without_spare_zeros(spelled) } else { &spelled[..] };
        fit(plain, &self.kind)?;
        match (&self.kind, &self.codec) {
            // Such a column keeps each value's own scale.
            (Kind::Decimal(None), _) => Cell::Value(spelled).write(row),
            (_, Some(codec)) => Cell::write_with(row, |out| codec.encode(plain, out))?,
            (_, None) => Cell::Value(plain).write(row),
        }
        Ok(())
    }

    fn refusal(&self, column: &str, value: &[u8], plain: &[u8], Unfit(why): Unfit) -> Error {
        let shown = Row::pack([Cell::Value(if plain.is_empty() { value } else { plain })]);
        let hint = match self.form {
            Form::Untyped { .. } => {
                "give the column the source's type, or send messages with schemas"
            }
            _ => "give the column a type that holds the value",
        };
        Error::failed(format!("column {} {why}", Row(&shown).describe([column]))).hint(hint)
    }
}
