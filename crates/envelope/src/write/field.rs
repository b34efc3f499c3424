//! One column of a table's messages.

use segue_core::{Cell, Codec, Column, ColumnDefault, Database, Engine, Kind, Table, Unfit};
use segue_mapping::plain::{self, Converted};
use segue_mapping::{SpecFile, TableSpec};

use super::form::{self, Form};
use super::text::quoted;

/// Buffers to work in, reused from value to value.
pub type Spare = [Vec<u8>; 3];

/// What a spec says about the values of one table.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rules<'a> {
    pub file: Option<&'a SpecFile>,
    pub table: Option<&'a TableSpec>,
}

pub struct Field {
    pub name: String,
    /// The name in quotes, and a colon.
    pub label: Vec<u8>,
    pub is_required: bool,
    /// Stands in the old row of a deletion, where the log has only the key.
    pub blank: Vec<u8>,
    pub placeholder: Option<Vec<u8>>,
    form: Form,
    codec: Option<Box<dyn Codec>>,
    default: Option<Vec<u8>>,
    nulls_unfit: bool,
}

impl Field {
    pub fn new(source: &dyn Database, table: &Table, column: &Column, rules: Rules<'_>) -> Self {
        let (engine, name) = (source.engine(), &column.name);
        let kind = match engine {
            Engine::Sqlite => form::sqlite_kind(&column.type_name),
            _ => source.kind(table, name),
        };
        let spec = rules.table.and_then(|table| table.columns.get(name));
        let form = match spec.is_some_and(|spec| spec.type_name.is_some()) {
            true => form::TEXT,
            false => Form::new(engine, &kind, &column.type_name),
        };
        let is_dated = matches!(form, Form::Date | Form::Timestamp(_) | Form::Instant { .. });
        let nulls_dates = is_dated && rules.file.is_some_and(|file| file.zero_dates.is_some());
        let is_key = table.key.contains(name);
        let nulls_unfit = !is_key && (nulls_dates || spec.is_some_and(|it| it.unfit.is_some()));
        let declaration = source.declaration(table, name);
        let is_required = is_key || (declaration.not_null && !nulls_unfit);
        let written = |value: &[u8]| {
            let mut out = Vec::new();
            form.write(value, &mut Spare::default(), &mut out).ok().map(|()| out)
        };
        // Kafka Connect reads a null as the field's default, so an optional field must have none.
        let default = match declaration.default.filter(|_| is_required) {
            Some(ColumnDefault::Constant(text)) => written(text.as_bytes()),
            Some(ColumnDefault::Call) => written(form.zero()),
            None => None,
        };
        let blank = default.clone().or_else(|| written(form.zero())).filter(|_| is_required);
        let is_as_printed = engine == Engine::Postgres || matches!(kind, Kind::Json { .. });
        Self {
            name: name.clone(),
            label: format!("{}:", quoted(name)).into(),
            is_required,
            blank: blank.unwrap_or_else(|| b"null".into()),
            placeholder: form.placeholder(),
            codec: source.codec(table, name, &kind).filter(|_| !is_as_printed),
            form,
            default,
            nulls_unfit,
        }
    }

    pub fn schema(&self, optional: bool) -> String {
        let default = self.default.as_deref().filter(|_| !optional).map(String::from_utf8_lossy);
        let default = default.map_or(String::new(), |value| format!(r#","default":{value}"#));
        format!(r#"{{{}{default},"field":{}}}"#, self.form.schema(optional), quoted(&self.name))
    }

    #[inline]
    pub fn write(&self, cell: Cell<'_>, spare: &mut Spare, out: &mut Vec<u8>) -> Converted {
        out.extend_from_slice(&self.label);
        let start = out.len();
        let result = match (cell, &self.placeholder) {
            (Cell::Null, _) => plain::as_it_is(b"null", out),
            (Cell::Value(value), _) => self.write_value(value, spare, out),
            (Cell::Unchanged, Some(placeholder)) => plain::as_it_is(placeholder, out),
            (Cell::Unchanged, None) => return Err(Unfit("is not in the log".into())),
        };
        if result.is_err() && self.nulls_unfit {
            out.truncate(start);
            return plain::as_it_is(b"null", out);
        }
        result
    }

    fn write_value(&self, cell: &[u8], spare: &mut Spare, out: &mut Vec<u8>) -> Converted {
        let [decoded, spare @ ..] = spare;
        let Some(codec) = &self.codec else { return self.form.write(cell, spare, out) };
        decoded.clear();
        codec.decode(cell, decoded)?;
        self.form.write(decoded, spare, out)
    }
}
