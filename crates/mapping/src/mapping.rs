//! Which of the source's tables and columns becomes which of the target's.

use segue_core::{
    Codec, Column, Dialect, Engine, Error, Kind, Result, Selection, Table, TableName,
};

use crate::carrier::Rules;
use crate::columns::pick_columns;
use crate::{SpecFile, TableSpec, fields, select};

const DEFAULT_SCHEMA: &str = "public";

pub struct Mapping {
    spec: SpecFile,
    tables: Vec<(Selection, TableSpec, Option<TableName>)>,
    unlisted: TableSpec,
    /// Of the source and the target.
    engines: [Engine; 2],
}

/// A table of the source as it is read for the target.
#[derive(Debug, Clone)]
pub struct Projection {
    /// With the filter, and exactly one column for each of the `outputs`.
    pub table: Table,
    pub outputs: Vec<Output>,
}

/// One of the target's columns.
#[derive(Debug, Clone)]
pub struct Output {
    pub name: String,
    /// The type that the user has chosen, in the target's SQL.
    pub type_name: Option<String>,
    /// Whether a rule may put NULL where the source has a value.
    pub may_become_null: bool,
    /// For a field of a document, the place of the source's column that holds it.
    pub lifted_from: Option<usize>,
    pub(crate) rules: Rules,
}

impl Mapping {
    pub fn new(spec: &SpecFile, source: Engine, target: Engine) -> Result<Self> {
        let entry = |(name, table): (&String, &TableSpec)| {
            let within = |error: Error| error.context(format!("in the spec, table {name}"));
            let pattern = Selection::parse(std::slice::from_ref(name), &[]).map_err(within)?;
            let rename = table.rename.as_deref().map(str::parse::<TableName>).transpose();
            let rename = rename.map_err(within)?;
            if target != Engine::Postgres && rename.iter().any(|name| !name.schema.is_empty()) {
                return Err(within(Error::usage(format!(
                    "{target} has no schemas to rename into"
                ))));
            }
            fields::check_table(table, source, target).map_err(within)?;
            table
                .select
                .iter()
                .try_for_each(|it| select::items(it, source).map(drop))
                .map_err(within)?;
            table
                .filter
                .iter()
                .try_for_each(|it| select::check_filter(it, source))
                .map_err(within)?;
            Ok((pattern, table.clone(), rename))
        };
        let tables = spec.tables.iter().map(entry).collect::<Result<_>>()?;
        if [source, target] == [Engine::Mongo; 2] && spec.nul_characters.is_some() {
            return Err(Error::usage("in the spec: documents move as they are, NUL included")
                .hint("leave out nul_characters"));
        }
        let (spec, unlisted) = (spec.clone(), TableSpec::default());
        Ok(Self { spec, tables, unlisted, engines: [source, target] })
    }

    pub fn spec(&self) -> &SpecFile {
        &self.spec
    }

    pub fn changes_engine(&self) -> bool {
        self.engines[0] != self.engines[1]
    }

    /// Whether documents become rows of SQL.
    pub fn flattens_documents(&self) -> bool {
        self.engines[0] == Engine::Mongo && self.changes_engine()
    }

    /// What makes text of a key that passes as it is, if it is not text already.
    pub fn key_codec(&self, source: &dyn Dialect, table: &Table) -> Option<Box<dyn Codec>> {
        let key = table.key.first().filter(|_| self.engines == [Engine::Mongo; 2])?;
        source.codec(table, key, &Kind::Any)
    }

    /// Whether the target is to be just like the source.
    pub fn is_identity(&self) -> bool {
        !self.changes_engine() && self.spec == SpecFile::default()
    }

    /// Whether a table can have another name on the target.
    pub fn renames_tables(&self) -> bool {
        self.changes_engine() || self.tables.iter().any(|(.., rename)| rename.is_some())
    }

    /// Whether the rows of the source's table pass as they are.
    pub fn leaves_alone(&self, name: &TableName) -> bool {
        let SpecFile { zero_dates, invalid_enums, nul_characters, .. } = self.spec;
        let has_rules = zero_dates.is_some() || invalid_enums.is_some() || nul_characters.is_some();
        !self.changes_engine() && !has_rules && *self.table(name) == self.unlisted
    }

    /// What the spec says of one of the source's tables.
    pub fn table(&self, name: &TableName) -> &TableSpec {
        self.entry(name).map_or(&self.unlisted, |(_, table, _)| table)
    }

    fn entry(&self, name: &TableName) -> Option<&(Selection, TableSpec, Option<TableName>)> {
        self.tables.iter().find(|(pattern, ..)| pattern.includes([name]))
    }

    pub fn target_name(&self, name: &TableName) -> TableName {
        let usual = match (self.engines[1], name.schema.as_str()) {
            (Engine::Postgres, "") => TableName::new(DEFAULT_SCHEMA, &name.name),
            (Engine::Postgres, _) | (_, "") => name.clone(),
            (_, DEFAULT_SCHEMA) => TableName::new("", &name.name),
            (_, schema) => TableName::new("", format!("{schema}_{}", name.name)),
        };
        match self.entry(name).and_then(|(.., rename)| rename.clone()) {
            Some(rename) if rename.schema.is_empty() => TableName { name: rename.name, ..usual },
            rename => rename.unwrap_or(usual),
        }
    }

    /// Explains each of the spec's tables that is not exactly one of the selected `tables`.
    pub fn mistakes(&self, tables: &[TableName]) -> Vec<Error> {
        let mut mistakes: Vec<_> =
            self.tables.iter().flat_map(|it| it.0.mistakes(tables)).collect();
        let entries = |name| self.tables.iter().filter(|it| it.0.includes([name])).count();
        mistakes.extend(tables.iter().filter(|name| entries(*name) > 1).map(|name| {
            Error::failed(format!("{name} is there twice")).hint("merge the two entries")
        }));
        mistakes.into_iter().map(|mistake| mistake.context("in the spec")).collect()
    }

    /// Asks the source for the types of any expressions, and whether they are fit for a move.
    pub async fn project(
        &self,
        source: &(impl Dialect + Sync + ?Sized),
        table: &Table,
    ) -> Result<Projection> {
        let within = |error: Error| error.context(format!("in the spec, table {}", table.name));
        let spec = self.table(&table.name);
        let (picks, expressions) = pick_columns(spec, table, self.engines[0]).map_err(within)?;
        let mut computed = table.clone();
        if !expressions.is_empty() || spec.filter.is_some() {
            let result = source.compute(table, &expressions, spec.filter.as_deref()).await;
            computed = result.map_err(within)?;
        }
        if let Some(unknown) =
            spec.columns.keys().find(|it| picks.iter().all(|pick| pick.1 != **it))
        {
            let known: Vec<_> = picks.iter().map(|(_, name)| name.as_str()).collect();
            let error = Error::failed(format!("there is no column {unknown}"));
            return Err(within(error.hint(format!("name one of {}", known.join(", ")))));
        }
        let (mut columns, mut outputs) = (Vec::new(), Vec::<Output>::new());
        for (read, name) in picks {
            let own = spec.columns.get(&name).cloned().unwrap_or_default();
            let rules = Rules::new(&self.spec, &own, &source.kind(&computed, &read));
            if rules.unfit && table.key.contains(&read) {
                let error =
                    Error::failed(format!("{name} identifies a row, so it cannot be set to NULL"));
                return Err(within(
                    error.hint("leave out its `unfit`, and filter such rows with `where`"),
                ));
            }
            let name = own.rename.unwrap_or(name);
            if outputs.iter().any(|output| output.name == name) {
                return Err(within(Error::failed(format!("two columns are named {name}"))));
            }
            columns.extend(computed.columns.iter().find(|column| column.name == read).cloned());
            let (type_name, may_become_null) = (own.type_name, rules.may_give_null());
            outputs.push(Output { name, type_name, may_become_null, lifted_from: None, rules });
        }
        let mut projection = Projection { table: Table { columns, ..computed }, outputs };
        fields::lift(&self.spec, spec, source, &mut projection).map_err(within)?;
        Ok(projection)
    }
}

impl Projection {
    /// The target's name for one of the source's columns, if it arrives as it is.
    pub fn output_of(&self, column: &str) -> Option<&Output> {
        self.outputs.get(self.table.columns.iter().position(|it| it.name == column)?)
    }

    /// The columns that the source's rows have cells for, with their outputs.
    pub fn unlifted(&self) -> impl Iterator<Item = (&Column, &Output)> + Clone {
        let all = self.table.columns.iter().zip(&self.outputs);
        all.filter(|(_, output)| output.lifted_from.is_none())
    }

    /// The values that each output can have.
    pub fn kinds(&self, source: &(impl Dialect + ?Sized)) -> Vec<Kind> {
        self.table.columns.iter().map(|column| source.kind(&self.table, &column.name)).collect()
    }
}
