//! The functions and casts that translate.

use segue_core::Engine;
use segue_core::design::{Expr, Function};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::class::{Class, Typed, unify};
use super::scope::{Scope, choice, number_of};
use super::{Translated, unknown};

/// A plain call's name in lower case, and its arguments. `count(*)` has none.
pub fn plain_call(function: &ast::Function) -> Translated<(String, Vec<&ast::Expr>)> {
    let name = function.name.to_string().to_lowercase();
    let has_clauses =
        function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty();
    let arguments = match &function.args {
        FunctionArguments::None if !has_clauses => &[][..],
        FunctionArguments::List(list)
            if !has_clauses && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            &list.args
        }
        _ => return unknown(function),
    };
    let mut plain = Vec::new();
    for argument in arguments {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => plain.push(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" => {}
            _ => return unknown(function),
        }
    }
    Ok((name, plain))
}

impl Scope<'_> {
    pub fn call(&self, function: &ast::Function) -> Translated {
        let (name, arguments) = plain_call(function)?;
        let is_mysql = self.source() == Engine::MySql;
        let over = |name, admits: &dyn Fn(Class) -> bool| {
            let (exprs, class, equality) = unify(self.values(arguments.iter().copied())?)?;
            let expr = Expr::Call(Function::Standard(name), exprs);
            if admits(class) { Ok(Typed { expr, class, equality }) } else { unknown(function) }
        };
        let is_ordered = |class: Class| class.is_number() || class >= Class::Date;
        match (name.as_str(), &arguments[..]) {
            ("coalesce" | "ifnull", [_, _, ..]) => over("coalesce", &|_| true),
            ("nullif", [value, other]) => choice(
                vec![self.compare(value, "=", other)?],
                vec![Class::Null.of_value(Expr::Null), self.value(value)?],
            ),
            ("if" | "iif", [test, then, otherwise]) => {
                choice(vec![self.condition(test)?], self.values([*then, otherwise])?)
            }
            ("abs", [_]) => over("abs", &Class::is_number),
            ("sum", [_]) => over("sum", &|class| {
                class.is_number() && (class != Class::Decimal || self.has_decimals())
            }),
            ("min", [_]) => over("min", &is_ordered),
            ("max", [_]) => over("max", &is_ordered),
            ("count", []) => Ok(Class::Integer.of_value(Expr::Call(Function::CountRows, vec![]))),
            ("count", [value]) => {
                Ok(Class::Integer.of_value(self.value(value)?.expr.pass_to("count")))
            }
            ("json_valid", [text]) if self.relations.iter().all(|it| it.alias.is_none()) => {
                Ok(Class::Truth.of_value(Expr::Call(Function::IsJson, vec![self.text(text)?.expr])))
            }
            ("concat", [_, ..]) if is_mysql => self.concat(arguments.iter().copied()),
            // MySQL's `length` counts bytes.
            ("char_length" | "character_length" | "length", [text])
                if name != "length" || !is_mysql =>
            {
                Ok(Class::Integer
                    .of_value(Expr::Call(Function::CharLength, vec![self.text(text)?.expr])))
            }
            // Engines agree on these only for the most common letters.
            ("lower" | "lcase", [text]) if !self.is_stored => self.of_text("lower", text),
            ("upper" | "ucase", [text]) if !self.is_stored => self.of_text("upper", text),
            ("trim" | "btrim", [text]) => self.of_text("trim", text),
            ("ltrim", [text]) => self.of_text("ltrim", text),
            ("rtrim", [text]) => self.of_text("rtrim", text),
            _ => unknown(function),
        }
    }

    fn text(&self, expr: &ast::Expr) -> Translated {
        let value = self.value(expr)?;
        // PostgreSQL would not store a label as text, since labels can be renamed.
        let is_refused = self.is_stored && value.class == Class::Label;
        value
            .taken_as(Class::Text)
            .filter(|_| !is_refused)
            .map_or_else(|| unknown(&format!("{expr} as text")), Ok)
    }

    pub fn of_text(&self, function: &'static str, expr: &ast::Expr) -> Translated {
        let text = self.text(expr)?;
        Ok(Typed { expr: text.expr.pass_to(function), ..text })
    }

    pub fn concat<'e>(&self, parts: impl IntoIterator<Item = &'e ast::Expr>) -> Translated {
        let parts = parts.into_iter().map(|part| self.text(part)).collect::<Translated<_>>()?;
        let (parts, class, equality) = unify(parts)?;
        Ok(Typed { expr: Expr::Call(Function::Concat, parts), class, equality })
    }

    /// Only those that change no value, which PostgreSQL puts into every expression.
    pub fn cast(&self, expr: &ast::Expr, data_type: &ast::DataType) -> Translated {
        let (value, name) = (self.value(expr)?, data_type.to_string().to_lowercase());
        let class = match name.as_str() {
            "smallint" | "integer" | "bigint" => Class::Integer,
            "numeric" => Class::Decimal,
            "double precision" => Class::Float,
            "text" | "character varying" | "bpchar" => Class::Text,
            "date" => Class::Date,
            "timestamp without time zone" => Class::DateTime,
            // The labels of an enumeration, whose type is named with its schema.
            _ if name.contains('.') && value.expr.is_literal() => Class::Text,
            _ => Class::Opaque,
        };
        let cast = match (&value.expr, value.class) {
            _ if self.source() != Engine::Postgres => None,
            (Expr::Null, _) => Some(value),
            (Expr::Text(text), _) if class.is_number() => number_of(text),
            (Expr::Number(_), from) if class.is_number() && from <= class => Some(value),
            (_, from) if class.is_number() && from > class => None,
            (_, Class::Decimal) if class == Class::Float => None,
            (_, Class::Integer) if class == Class::Decimal => Some(value),
            _ if class == Class::Opaque => None,
            _ => value.taken_as(class),
        };
        cast.map_or_else(|| unknown(&format!("the cast of {expr} to {name}")), Ok)
    }
}
