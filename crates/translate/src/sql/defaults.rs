//! Defaults: constants in the form of the target's type, the time, and random UUIDs.

use segue_core::design::{Clock, ColumnDesign, Expr, Function};
use segue_core::{Engine, Kind};
use segue_mapping::fit;
use sqlparser::ast;

use super::calls::plain_call;
use super::class::Class;
use super::scope::{Scope, number_of};
use super::{Translated, bare, unknown};

pub fn translate(
    scope: &Scope,
    expr: &ast::Expr,
    from: &ColumnDesign,
    to: &ColumnDesign,
) -> Translated<Expr> {
    if let Some(function) = generator(scope, expr, &from.kind, &to.kind) {
        return Ok(Expr::Call(function, Vec::new()));
    }
    let nulls_zero_dates = scope.translator.mapping.spec().zero_dates.is_some();
    let is_dated =
        matches!(from.kind, Kind::Date(_) | Kind::DateTime { .. } | Kind::Instant { .. });
    match constant(scope, expr, &from.kind) {
        Some(None) => Ok(Expr::Null),
        Some(Some(plain)) if nulls_zero_dates && is_dated && plain.starts_with(b"0000-00-00") => {
            Ok(Expr::Null)
        }
        Some(Some(plain)) => spell(plain, &to.kind).map_or_else(|| unknown(expr), Ok),
        None => {
            let value = scope.value(expr)?.taken_as(Class::of(from, to));
            value
                .filter(|it| it.class != Class::Opaque)
                .map_or_else(|| unknown(expr), |it| Ok(it.expr))
        }
    }
}

fn generator(scope: &Scope, expr: &ast::Expr, from: &Kind, to: &Kind) -> Option<Function> {
    let ast::Expr::Function(function) = bare(expr) else { return None };
    let (name, arguments) = plain_call(function).ok()?;
    let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
    let is_utc = scope.source() == Engine::Sqlite || name.starts_with("utc_");
    let is_day =
        match (name.as_str(), &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("gen_random_uuid" | "public.uuid_generate_v4" | "uuid", []) => {
                return matches!(to, Kind::Uuid | Kind::Text { .. })
                    .then_some(Function::RandomUuid);
            }
            ("current_timestamp" | "now" | "localtimestamp" | "utc_timestamp", [] | [_])
            | ("transaction_timestamp" | "statement_timestamp" | "clock_timestamp", [])
            | ("datetime", ["'now'"]) => false,
            ("current_date" | "curdate" | "utc_date", []) | ("date", ["'now'"]) => true,
            _ => return None,
        };
    let clock = match (from, to) {
        (_, Kind::Instant { .. }) => Clock::Absolute,
        (Kind::Instant { .. }, _) => Clock::Utc,
        _ if is_utc => Clock::Utc,
        _ => Clock::Local,
    };
    match (from, to) {
        (_, Kind::Date(_)) => Some(Function::Today(clock)),
        (_, Kind::Text { .. }) if is_day => Some(Function::Today(clock)),
        (_, Kind::Text { .. }) if is_utc => Some(Function::Now { clock, precision: 0 }),
        (_, Kind::DateTime { precision, .. } | Kind::Instant { precision, .. }) if !is_day => {
            Some(Function::Now {
                clock,
                precision: if is_utc && arguments.is_empty() { 0 } else { *precision },
            })
        }
        _ => None,
    }
}

/// The plain form of a constant, with `None` for NULL.
fn constant(scope: &Scope, expr: &ast::Expr, kind: &Kind) -> Option<Option<Vec<u8>>> {
    let bits = |digits: &str| Some(u64::from_str_radix(digits, 2).ok()?.to_string().into_bytes());
    let is_postgres = scope.source() == Engine::Postgres;
    Some(Some(match bare(expr) {
        // PostgreSQL prints each constant with a cast to the column's type.
        ast::Expr::Cast { expr, .. }
            if is_postgres && matches!(bare(expr), ast::Expr::Value(_)) =>
        {
            return constant(scope, expr, kind);
        }
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr }
            if matches!(bare(expr), ast::Expr::Value(_)) =>
        {
            [b"-".to_vec(), constant(scope, expr, kind)??].concat()
        }
        ast::Expr::Function(call) => match call.to_string().to_lowercase().as_str() {
            "json_object()" => b"{}".to_vec(),
            "json_array()" => b"[]".to_vec(),
            _ => return None,
        },
        ast::Expr::Value(value) => match (&value.value, kind) {
            (ast::Value::Null, _) => return Some(None),
            (ast::Value::Boolean(truth), _) => vec![b'0' + u8::from(*truth)],
            (ast::Value::Number(number, _), _) => number.clone().into_bytes(),
            (ast::Value::SingleQuotedByteStringLiteral(digits), Kind::Bits(_)) => bits(digits)?,
            (ast::Value::HexStringLiteral(hex), Kind::Bytes(_) | Kind::Text { .. }) => unhex(hex)?,
            (ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text), _) => {
                match kind {
                    Kind::Bits(_) if is_postgres => bits(text)?,
                    Kind::Bytes(_) if is_postgres => unhex(text.strip_prefix("\\x")?)?,
                    Kind::Instant { .. } => text.trim_end_matches("+00").into(),
                    _ => text.clone().into_bytes(),
                }
            }
            _ => return None,
        },
        _ => return None,
    }))
}

fn unhex(hex: &str) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    hex.as_bytes().chunks(2).map(byte).collect()
}

fn spell(plain: Vec<u8>, kind: &Kind) -> Option<Expr> {
    if matches!(kind, Kind::Bytes(_)) {
        return Some(Expr::Bytes(plain));
    }
    let text = String::from_utf8(plain).ok().filter(|text| !text.contains('\0'))?;
    match kind {
        Kind::Boolean => number_of(&text)?.taken_as(Class::Truth).map(|value| value.expr),
        Kind::Integer { .. } | Kind::Decimal(_) | Kind::Float { .. } | Kind::Bits(_) => {
            Some(number_of(&text)?.expr)
        }
        Kind::Date(_) | Kind::DateTime { .. } | Kind::Instant { .. } => {
            let text = if text.contains('.') {
                text.trim_end_matches('0').trim_end_matches('.')
            } else {
                &text
            };
            let zone = if matches!(kind, Kind::Instant { .. }) { "+00:00" } else { "" };
            fit(text.as_bytes(), kind).ok().map(|()| Expr::Text(format!("{text}{zone}")))
        }
        _ => Some(Expr::Text(text)),
    }
}
