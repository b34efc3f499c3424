//! Expressions and views. Between engines, only what is known to mean the same gets through.

mod calls;
mod class;
mod defaults;
mod operators;
mod own;
mod scope;
mod view;

use segue_core::design::{ColumnDesign, Expr};
use segue_core::{Engine, Kind};
use sqlparser::ast;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use self::class::{Class, Typed};
use self::scope::{Relation, Scope};
pub use self::view::view_steps;
use crate::Translator;
use crate::pair::Pair;

/// The error says why there is no translation.
type Translated<T = Typed> = Result<T, String>;

/// What an expression is for, with the column as the source and the target have it.
#[derive(Clone, Copy)]
pub enum Use<'a> {
    Default(&'a ColumnDesign, &'a ColumnDesign),
    Generated(&'a ColumnDesign, &'a ColumnDesign),
    Check,
}

pub fn translate(
    translator: &Translator,
    pair: &Pair,
    expression: &Expr,
    usage: Use,
) -> Translated<Expr> {
    let Expr::Own(sql) = expression else { return Ok(expression.clone()) };
    let engine = translator.source.engine();
    if !translator.mapping.changes_engine() {
        return match usage {
            Use::Default(from, to) if from.type_name != to.type_name => {
                let parsed = parse(engine, sql, |parser| parser.parse_expr());
                let scope = Scope::new(translator, Vec::new());
                let plain =
                    parsed.and_then(|parsed| defaults::translate(&scope, &parsed, from, to));
                Ok(plain.unwrap_or_else(|_| expression.clone()))
            }
            Use::Default(..) => Ok(expression.clone()),
            _ => own::rename(engine, pair, sql).map(Expr::Own),
        };
    }
    let parsed = parse(engine, sql, |parser| parser.parse_expr())?;
    let mut scope = Scope::new(translator, vec![Relation::of_table(pair, None)]);
    match usage {
        Use::Default(from, to) => {
            defaults::translate(&Scope::new(translator, Vec::new()), &parsed, from, to)
        }
        Use::Check => scope.condition(&parsed),
        Use::Generated(from, to) => {
            scope.is_stored = true;
            let (value, wanted) = (scope.value(&parsed)?, Class::of(from, to));
            let is_alike =
                value.class == wanted || (value.class, wanted) == (Class::Integer, Class::Decimal);
            let is_rounded = matches!(from.kind, Kind::Float { single: true, .. });
            match is_alike && wanted != Class::Opaque && !is_rounded {
                true => Ok(value.expr),
                false => Err("engines may convert its result differently".to_owned()),
            }
        }
    }
    .map_err(|why| match usage {
        Use::Generated(..) => {
            format!("{why}. The column is a plain one, filled only until the switch")
        }
        _ => why,
    })
}

fn dialect(engine: Engine) -> &'static dyn Dialect {
    match engine {
        Engine::Postgres | Engine::Mongo => &PostgreSqlDialect {},
        Engine::MySql => &MySqlDialect {},
        Engine::Sqlite => &SQLiteDialect {},
    }
}

fn parse<T>(
    engine: Engine,
    sql: &str,
    read: impl Fn(&mut Parser) -> Result<T, ParserError>,
) -> Translated<T> {
    let parsed = Parser::new(dialect(engine)).try_with_sql(sql.trim_end().trim_end_matches(';'));
    let parsed = parsed.and_then(|mut parser| {
        let parsed = read(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    });
    parsed.map_err(|_| "Segue cannot parse it".to_owned())
}

fn unknown<T>(what: &impl std::fmt::Display) -> Translated<T> {
    const SHOWN_BYTES: usize = 60;
    let text = what.to_string();
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let more = if shown.len() < text.len() { "..." } else { "" };
    Err(format!("{shown}{more} has no exact counterpart"))
}

/// Without parentheses, and without the character set that MySQL puts before a string.
fn bare(expr: &ast::Expr) -> &ast::Expr {
    match expr {
        ast::Expr::Nested(inner) | ast::Expr::Prefixed { value: inner, .. } => bare(inner),
        _ => expr,
    }
}
