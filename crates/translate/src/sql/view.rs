//! Views that are one `SELECT` from joined tables and other such views.

use segue_core::design::{Expr, Join, Select, Source, View};
use segue_core::{Step, TableName};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, SelectItem, TableFactor};

use super::class::{Class, Typed};
use super::scope::{Field, Relation, Scope};
use super::{Translated, bare, parse, unknown};
use crate::Translator;
use crate::pair::Pair;
use crate::report::Report;

pub fn view_steps(
    translator: &Translator,
    views: &[View],
    pairs: &[Pair],
    report: &mut Report,
) -> Vec<Step> {
    let mut known: Vec<_> = pairs.iter().map(|pair| Relation::of_table(pair, None)).collect();
    let (mut pending, mut steps): (Vec<_>, _) = (views.iter().collect(), Vec::new());
    // A view may use one that comes later, so those that fail are tried until none more succeeds.
    loop {
        let (before, mut failures) = (pending.len(), Vec::new());
        for view in std::mem::take(&mut pending) {
            match translate(translator, view, &known) {
                Ok((select, relation)) => {
                    steps.push(translator.target.view_step(&relation.to, &select));
                    known.push(relation);
                }
                Err(why) => {
                    failures.push((format!("VIEW {}", view.name), why));
                    pending.push(view);
                }
            }
        }
        if pending.len() == before {
            failures.iter().for_each(|(label, why)| report.lose(label, why));
            return steps;
        }
    }
}

fn translate(
    translator: &Translator,
    view: &View,
    known: &[Relation],
) -> Translated<(Select, Relation)> {
    let query = parse(translator.source.engine(), &view.query, |parser| parser.parse_query())?;
    let ast::SetExpr::Select(select) = &*query.body else {
        return Err("it is more than one SELECT".into());
    };
    let groups = match &select.group_by {
        ast::GroupByExpr::Expressions(groups, modifiers) if modifiers.is_empty() => groups,
        other => return unknown(other),
    };
    let is_limited =
        query.limit_clause.is_some() || query.fetch.is_some() || !query.locks.is_empty();
    if is_limited || query.with.is_some() || matches!(select.distinct, Some(ast::Distinct::On(_))) {
        return Err("it has WITH, LIMIT, DISTINCT ON or a lock".to_owned());
    }
    let mut reader =
        Reader { scope: Scope::new(translator, Vec::new()), known, sources: Vec::new() };
    select.from.iter().try_for_each(|tables| reader.join_all(tables))?;
    let outputs = reader.outputs(&select.projection)?;
    if outputs.len() != view.columns.len() {
        return Err("Segue cannot tell its columns".to_owned());
    }
    let Reader { scope, sources, .. } = reader;
    // Groups and the order may go by an output's name or number.
    let term = |expr: &ast::Expr| {
        let place = match bare(expr) {
            ast::Expr::Identifier(name) => {
                view.columns.iter().position(|it| scope.is_named(it, name))
            }
            ast::Expr::Value(value) => {
                value.to_string().parse::<usize>().ok().map(|it| it.wrapping_sub(1))
            }
            _ => None,
        };
        place
            .and_then(|place| outputs.get(place))
            .map_or_else(|| scope.value(expr), |it| Ok(it.clone()))
            .map(|it| it.expr)
    };
    let order = match query.order_by.as_ref().map(|order| &order.kind) {
        Some(ast::OrderByKind::Expressions(order)) => &order[..],
        _ => &[],
    };
    let ordered = |it: &ast::OrderByExpr| match it.options.nulls_first {
        None => Ok((term(&it.expr)?, it.options.sort == Some(ast::OrderBySort::Desc))),
        Some(_) => unknown(it),
    };
    let condition = |it: &Option<ast::Expr>| it.as_ref().map(|it| scope.condition(it)).transpose();
    let named = || outputs.iter().zip(&view.columns);
    let translated = Select {
        distinct: select.distinct == Some(ast::Distinct::Distinct),
        outputs: named().map(|(value, name)| (value.expr.clone(), name.clone())).collect(),
        sources,
        filter: condition(&select.selection)?,
        groups: groups.iter().map(term).collect::<Translated<_>>()?,
        having: condition(&select.having)?,
        order: order.iter().map(ordered).collect::<Translated<_>>()?,
    };
    let field = |(value, name): (&Typed, &String)| Field {
        from: name.clone(),
        to: Some(name.clone()),
        class: if value.class == Class::Null { Class::Opaque } else { value.class },
        equality: value.equality,
        is_unsteady: false,
    };
    let (from, to) = (view.name.clone(), translator.mapping.target_name(&view.name));
    Ok((translated, Relation { from, to, alias: None, fields: named().map(field).collect() }))
}

struct Reader<'a> {
    scope: Scope<'a>,
    known: &'a [Relation],
    sources: Vec<Source>,
}

impl Reader<'_> {
    fn join_all(&mut self, tables: &ast::TableWithJoins) -> Translated<()> {
        match &tables.relation {
            // Parentheses around the joins that come first change nothing.
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.join_all(table_with_joins)?
            }
            table => self.add(table)?,
        }
        for join in &tables.joins {
            self.add(&join.relation)?;
            let (how, constraint): (fn(Expr) -> Join, _) = match &join.join_operator {
                JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                    (Join::Inner, on)
                }
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Join::Left, on),
                _ => return unknown(join),
            };
            let place = self.sources.len() - 1;
            self.sources[place].join = match constraint {
                JoinConstraint::On(on) => how(self.scope.condition(on)?),
                JoinConstraint::None => how(Expr::Truth(true)),
                _ => return unknown(join),
            };
        }
        Ok(())
    }

    fn add(&mut self, table: &TableFactor) -> Translated<()> {
        let TableFactor::Table { name, alias, args: None, sample: None, partitions, .. } = table
        else {
            return unknown(table);
        };
        let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let is_meant = |TableName { schema, name }: &TableName| match path[..] {
            [table] => self.scope.is_named(name, table),
            [parent, table] => self.scope.is_named(name, table) && *schema == parent.value,
            _ => false,
        };
        let is_plain = partitions.is_empty() && alias.iter().all(|alias| alias.columns.is_empty());
        let relation = self.known.iter().find(|it| is_plain && is_meant(&it.from));
        let relation =
            relation.ok_or_else(|| format!("it needs {name}, which the target will lack"))?;
        let alias = alias.as_ref().map_or(&relation.from.name, |alias| &alias.name.value).clone();
        self.sources.push(Source {
            table: relation.to.clone(),
            alias: alias.clone(),
            join: Join::Cross,
        });
        self.scope.relations.push(Relation { alias: Some(alias), ..relation.clone() });
        Ok(())
    }

    fn outputs(&self, items: &[SelectItem]) -> Translated<Vec<Typed>> {
        let mut outputs = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    outputs.push(self.scope.value(expr)?)
                }
                SelectItem::Wildcard(_) => {
                    for relation in &self.scope.relations {
                        for field in &relation.fields {
                            outputs.push(relation.read(field)?);
                        }
                    }
                }
                _ => return unknown(item),
            }
        }
        Ok(outputs)
    }
}
