//! The columns that an expression can name, and the walk over its syntax.

use segue_core::design::{Equality, Expr};
use segue_core::{Engine, Kind, TableName};
use sqlparser::ast;

use super::class::{Class, Typed, unify};
use super::{Translated, unknown};
use crate::Translator;
use crate::pair::Pair;

pub struct Scope<'a> {
    pub translator: &'a Translator,
    pub relations: Vec<Relation>,
    /// Whether the result is kept in a column, where the least difference would show.
    pub is_stored: bool,
}

/// A table or a view.
#[derive(Clone)]
pub struct Relation {
    pub from: TableName,
    pub to: TableName,
    /// `None` in a table's own expressions.
    pub alias: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub struct Field {
    pub from: String,
    /// `None` if the target lacks it.
    pub to: Option<String>,
    pub class: Class,
    pub equality: Equality,
    /// Whether it is computed, is rounded when it is computed with, or may become NULL.
    pub is_unsteady: bool,
}

impl Relation {
    pub fn of_table(pair: &Pair, alias: Option<String>) -> Self {
        let fields = pair.from.columns.iter().map(|from| {
            let (to, output) = (pair.column(&from.name), pair.projection.output_of(&from.name));
            Field {
                from: from.name.clone(),
                to: to.map(|to| to.name.clone()),
                class: to.map_or(Class::Opaque, |to| Class::of(from, to)),
                equality: from.equality,
                is_unsteady: from.generated.is_some()
                    || matches!(from.kind, Kind::Float { single: true, .. })
                    || output.is_some_and(|it| it.may_become_null),
            }
        });
        Self {
            from: pair.from.name.clone(),
            to: pair.to.name.clone(),
            alias,
            fields: fields.collect(),
        }
    }

    pub fn read(&self, field: &Field) -> Translated {
        let lacking = || format!("{}.{} is left out or computed", self.from, field.from);
        let name = field.to.clone().ok_or_else(lacking)?;
        let expr = Expr::Column { of: self.alias.clone(), name };
        Ok(Typed { expr, class: field.class, equality: field.equality })
    }
}

impl<'a> Scope<'a> {
    pub fn new(translator: &'a Translator, relations: Vec<Relation>) -> Self {
        Self { translator, relations, is_stored: false }
    }

    pub fn source(&self) -> Engine {
        self.translator.source.engine()
    }

    /// Whether both sides compute with decimals as they are.
    pub fn has_decimals(&self) -> bool {
        self.translator.source.habits().has_decimals && self.translator.target.habits().has_decimals
    }

    pub fn is_named(&self, name: &str, identifier: &ast::Ident) -> bool {
        let folds = self.translator.source.habits().names_ignore_case;
        name == identifier.value || (folds && name.eq_ignore_ascii_case(&identifier.value))
    }

    fn column(&self, path: &[ast::Ident]) -> Translated {
        let (name, qualifiers) = path.split_last().ok_or("it names nothing")?;
        let is_meant = |relation: &&Relation| {
            let known_as = relation.alias.as_ref().unwrap_or(&relation.from.name);
            qualifiers.last().is_none_or(|qualifier| self.is_named(known_as, qualifier))
        };
        let found = self.relations.iter().filter(is_meant).find_map(|relation| {
            Some((relation, relation.fields.iter().find(|it| self.is_named(&it.from, name))?))
        });
        match found {
            Some((_, field)) if self.is_stored && field.is_unsteady => Err(format!(
                "it depends on {}, which may give the target another result",
                field.from
            )),
            Some((relation, field)) => relation.read(field),
            None => unknown(name),
        }
    }

    pub fn values<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Translated<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    pub fn condition(&self, expr: &ast::Expr) -> Translated<Expr> {
        let value = self.value(expr)?;
        // Only engines that have no truth values of their own let a number stand for one.
        if value.class.is_number() {
            return Ok(value.expr.infix("<>", Expr::Number("0".to_owned())));
        }
        value.taken_as(Class::Truth).map_or_else(|| unknown(expr), |value| Ok(value.expr))
    }

    pub fn value(&self, expr: &ast::Expr) -> Translated {
        use ast::Expr as Sql;
        let test = |operand: &Sql, operator| {
            Ok(Class::Truth.of_value(Expr::Postfix(self.value(operand)?.expr.into(), operator)))
        };
        match expr {
            Sql::Nested(inner) | Sql::Prefixed { value: inner, .. } => self.value(inner),
            Sql::Identifier(name) => self.column(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(path) => self.column(path),
            Sql::Value(value) => literal(&value.value),
            Sql::IsNull(operand) => test(operand, "IS NULL"),
            Sql::IsNotNull(operand) => test(operand, "IS NOT NULL"),
            Sql::Cast { expr: inner, data_type, .. } => self.cast(inner, data_type),
            Sql::Function(function) => self.call(function),
            Sql::Trim {
                trim_where: None | Some(ast::TrimWhereField::Both),
                trim_what: None,
                expr,
                trim_characters: None,
            } => self.of_text("trim", expr),
            Sql::Case { operand, conditions, else_result, .. } => {
                let test = |when: &ast::CaseWhen| match operand {
                    Some(operand) => self.compare(operand, "=", &when.condition),
                    None => self.condition(&when.condition),
                };
                let tests = conditions.iter().map(test).collect::<Translated<_>>()?;
                let results =
                    conditions.iter().map(|when| &when.result).chain(else_result.as_deref());
                choice(tests, self.values(results)?)
            }
            _ => self.operation(expr),
        }
    }
}

/// `results` has one for each of `tests`, and may have one more for when none holds.
pub fn choice(tests: Vec<Expr>, results: Vec<Typed>) -> Translated {
    let (mut results, class, equality) = unify(results)?;
    let otherwise = results.split_off(tests.len()).pop().unwrap_or(Expr::Null).into();
    let expr = Expr::Case { branches: tests.into_iter().zip(results).collect(), otherwise };
    Ok(Typed { expr, class, equality })
}

fn literal(value: &ast::Value) -> Translated {
    Ok(match value {
        ast::Value::Null => Class::Null.of_value(Expr::Null),
        ast::Value::Boolean(truth) => Class::Truth.of_value(Expr::Truth(*truth)),
        ast::Value::Number(number, _) => {
            return number_of(number).map_or_else(|| unknown(value), Ok);
        }
        ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text)
            if !text.contains('\0') =>
        {
            Class::Text.of_value(Expr::Text(text.clone()))
        }
        _ => return unknown(value),
    })
}

pub fn number_of(text: &str) -> Option<Typed> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    text.parse::<f64>().ok().filter(|number| is_plain && number.is_finite())?;
    let class = match text {
        _ if text.contains(['e', 'E']) => Class::Float,
        _ if text.contains('.') => Class::Decimal,
        _ => Class::Integer,
    };
    Some(class.of_value(Expr::Number(text.to_owned())))
}
