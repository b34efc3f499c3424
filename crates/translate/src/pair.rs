//! One of the source's tables, and what it becomes.

use segue_core::design::{ColumnDesign, Equality, Repertoire, TableDesign};
use segue_core::{ColumnMapping, Kind, Table, TableMapping};
use segue_mapping::Projection;

use crate::Translator;
use crate::report::Report;

/// Who defines the target's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The engine's own planner.
    Native,
    Translated,
    /// The spec's `create:`.
    Given,
    /// The target has it already.
    Present,
}

pub struct Pair {
    pub origin: Origin,
    /// Whether it is native but for its foreign keys, which lead to something that changes.
    pub is_rekeyed: bool,
    pub listed: Table,
    pub projection: Projection,
    pub from: TableDesign,
    /// The source's side of each of the projection's outputs.
    pub read: Vec<ColumnDesign>,
    pub to: TableDesign,
}

impl Pair {
    /// The target's table has only its columns so far, and types only where they are known.
    pub fn new(
        translator: &Translator,
        listed: Table,
        from: TableDesign,
        computed: &[ColumnDesign],
        projection: Projection,
    ) -> Self {
        let read = |column: &segue_core::Column| {
            from.columns.iter().chain(computed).find(|it| it.name == column.name).cloned()
        };
        let read: Vec<_> = projection.table.columns.iter().filter_map(read).collect();
        let crosses = translator.mapping.changes_engine();
        let mut to = TableDesign::new(translator.mapping.target_name(&from.name));
        let mut is_alike = translator.mapping.table(&from.name).keeps_definition();
        for (ours, output) in read.iter().zip(&projection.outputs) {
            let mut column = ColumnDesign {
                name: output.name.clone(),
                nullable: ours.nullable
                    || (output.may_become_null && !listed.key.contains(&ours.name)),
                default: None,
                on_update: None,
                generated: None,
                ..ours.clone()
            };
            if crosses || output.type_name.is_some() {
                (column.equality, column.repertoire) = (Equality::default(), Repertoire::Unicode);
                column.type_name.clone_from(&output.type_name);
            }
            if output.type_name.is_some() {
                // Only the server can tell, when the definition is tried.
                column.kind = Kind::Any;
            }
            is_alike &= column.nullable == ours.nullable;
            to.columns.push(column);
        }
        to.comment.clone_from(&from.comment);
        to.options = if crosses { String::new() } else { from.options.clone() };
        let origin = match &translator.mapping.table(&from.name).create {
            Some(_) => Origin::Given,
            None if is_alike && !crosses => Origin::Native,
            None => Origin::Translated,
        };
        Self { origin, is_rekeyed: false, listed, projection, from, read, to }
    }

    /// Each output that the target has, as it is read and as it is held.
    pub fn columns(&self) -> impl Iterator<Item = (&ColumnDesign, &ColumnDesign)> {
        let outputs = self.read.iter().zip(&self.projection.outputs);
        outputs.filter_map(|(from, output)| Some((from, self.to.column(&output.name)?)))
    }

    /// The target's column for one of the source's, if that arrives as it is.
    pub fn column(&self, name: &str) -> Option<&ColumnDesign> {
        self.to.column(&self.projection.output_of(name)?.name)
    }

    /// The target's names for the source's columns, or why there are none.
    pub fn names<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<String>, String> {
        let name = |name: &String| {
            let column = self.column(name).map(|column| column.name.clone());
            column.ok_or_else(|| format!("{}.{name} is left out or computed", self.from.name))
        };
        names.into_iter().map(name).collect()
    }

    /// Whether a column of the source's has another name or type on the target, or is not there.
    pub fn disturbs(&self, column: &str) -> bool {
        let output = self.projection.output_of(column);
        output.is_none_or(|output| output.name != column || output.type_name.is_some())
    }

    /// Whether every row of the target's stands for a whole row of the source's.
    pub fn is_reversible(&self) -> bool {
        let arrives = |it: &ColumnDesign| it.generated.is_some() || self.column(&it.name).is_some();
        self.projection.table.filter.is_none()
            && self.projection.unlifted().all(|(column, _)| column.expression.is_none())
            && self.from.columns.iter().all(arrives)
    }

    /// Whether one of the columns that are read is a field of a document.
    pub fn is_lifted(&self, column: &ColumnDesign) -> bool {
        self.projection.output_of(&column.name).is_some_and(|it| it.lifted_from.is_some())
    }

    pub fn refuse_mixtures(&self, report: &mut Report) {
        let chosen =
            self.read.iter().zip(&self.to.columns).filter(|(_, to)| to.type_name.is_none());
        for (from, _) in chosen {
            let (table, column) = (&self.from.name, &from.name);
            if let Some(mixture) = &from.mixture {
                report.block(
                    format!("mixed:{table}.{column}"),
                    format!(
                        "{table}.{column} holds {mixture}, and no type of the target keeps both"
                    ),
                    format!(
                        "make them alike, or in the spec give the column a `type:`, or \
                         select: \"*, CAST({column} AS TEXT) AS {column}\""
                    ),
                );
            }
        }
    }

    pub fn mapping(&self) -> TableMapping {
        let mut columns: Vec<_> =
            self.columns().map(|(from, to)| self.describe(from, to)).collect();
        let left_out = self.from.columns.iter().filter(|it| self.column(&it.name).is_none());
        let is_output = |name: &str| self.projection.outputs.iter().any(|it| it.name == name);
        columns.extend(left_out.filter(|from| !is_output(&from.name)).map(|from| ColumnMapping {
            from: from.name.clone(),
            from_type: from.declared().to_owned(),
            note: "left out".to_owned(),
            ..ColumnMapping::default()
        }));
        let added = self.to.columns.iter().filter(|to| !is_output(&to.name));
        columns.extend(added.map(|to| ColumnMapping {
            to: to.name.clone(),
            to_type: to.declared().to_owned(),
            note: "only on the target".to_owned(),
            ..ColumnMapping::default()
        }));
        TableMapping { from: self.from.name.to_string(), to: self.to.name.to_string(), columns }
    }

    fn describe(&self, from: &ColumnDesign, to: &ColumnDesign) -> ColumnMapping {
        let read = self.projection.table.columns.iter().find(|column| column.name == from.name);
        let expression = read.and_then(|column| column.expression.clone());
        let is_text = matches!(to.kind, Kind::Text { .. });
        let notes = [
            (expression.is_some(), if self.is_lifted(from) { "field" } else { "computed" }),
            (to.numbered, "numbered"),
            (to.generated.is_some(), "generated"),
            (from.generated.is_some() && to.generated.is_none(), "no longer generated"),
            (to.nullable && !from.nullable, "takes NULL"),
            (is_text && !matches!(from.kind, Kind::Text { .. } | Kind::Any), "as text"),
            (
                matches!((&from.kind, &to.kind), (Kind::Instant { .. }, Kind::DateTime { .. })),
                "in UTC",
            ),
        ];
        let notes: Vec<_> = notes.iter().filter(|(holds, _)| *holds).map(|it| it.1).collect();
        ColumnMapping {
            from: expression.unwrap_or_else(|| from.name.clone()),
            from_type: if self.is_lifted(from) { "any" } else { from.declared() }.to_owned(),
            to: to.name.clone(),
            to_type: to.declared().to_owned(),
            note: notes.join(", "),
        }
    }
}
