//! The operators that translate. Division does not: engines differ on integers, scale and zero.

use segue_core::Engine;
use segue_core::design::{Equality, Expr, Function};
use sqlparser::ast::{self, BinaryOperator as Binary, UnaryOperator as Unary};

use super::class::{Class, Typed, unify};
use super::scope::Scope;
use super::{Translated, bare, unknown};

impl Scope<'_> {
    pub fn operation(&self, expr: &ast::Expr) -> Translated {
        use ast::Expr as Sql;
        let negate = |negated: bool, condition: Expr| match negated {
            true => Expr::Prefix("NOT", condition.into()),
            false => condition,
        };
        Ok(Class::Truth.of_value(match expr {
            Sql::UnaryOp { op: Unary::Not, expr } => negate(true, self.condition(expr)?),
            Sql::UnaryOp { op: Unary::Minus, expr: operand } => {
                return match self.value(operand)? {
                    Typed { expr: Expr::Number(number), class, .. } if !number.starts_with('-') => {
                        Ok(class.of_value(Expr::Number(format!("-{number}"))))
                    }
                    Typed { expr, class, .. } if class.is_number() => {
                        Ok(class.of_value(Expr::Prefix("-", expr.into())))
                    }
                    _ => unknown(expr),
                };
            }
            Sql::BinaryOp { left, op, right } => match op {
                Binary::And => self.condition(left)?.infix("AND", self.condition(right)?),
                Binary::Or => self.condition(left)?.infix("OR", self.condition(right)?),
                Binary::Eq => self.compare(left, "=", right)?,
                Binary::NotEq => self.compare(left, "<>", right)?,
                Binary::Lt => self.compare(left, "<", right)?,
                Binary::LtEq => self.compare(left, "<=", right)?,
                Binary::Gt => self.compare(left, ">", right)?,
                Binary::GtEq => self.compare(left, ">=", right)?,
                Binary::PGLikeMatch => self.like(left, right)?,
                Binary::PGNotLikeMatch => negate(true, self.like(left, right)?),
                Binary::Plus => return self.arithmetic(left, "+", right),
                Binary::Minus => return self.arithmetic(left, "-", right),
                Binary::Multiply => return self.arithmetic(left, "*", right),
                Binary::StringConcat if self.source() != Engine::MySql => {
                    return self.concat([&**left, right]);
                }
                _ => return unknown(expr),
            },
            Sql::Between { expr, negated, low, high } => negate(
                *negated,
                self.compare(expr, ">=", low)?.infix("AND", self.compare(expr, "<=", high)?),
            ),
            Sql::In { expr, target: ast::InTarget::List(items), negated, .. } => {
                negate(*negated, self.among(expr, items)?)
            }
            Sql::AnyOp { left, compare_op: Binary::Eq, right, .. } => {
                self.among(left, elements(right)?)?
            }
            Sql::AllOp { left, compare_op: Binary::NotEq, right } => {
                negate(true, self.among(left, elements(right)?)?)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char: None } => {
                negate(*negated, self.like(expr, pattern)?)
            }
            _ => return unknown(expr),
        }))
    }

    pub fn compare(
        &self,
        left: &ast::Expr,
        operator: &'static str,
        right: &ast::Expr,
    ) -> Translated<Expr> {
        let (mut operands, class) = self.comparable(self.values([left, right])?)?;
        if class == Class::Text && !matches!(operator, "=" | "<>") {
            return Err("it depends on the order of text".to_owned());
        }
        let right = operands.remove(1);
        Ok(operands.remove(0).infix(operator, right))
    }

    fn among(&self, value: &ast::Expr, items: &[ast::Expr]) -> Translated<Expr> {
        let (mut operands, _) =
            self.comparable(self.values(std::iter::once(value).chain(items))?)?;
        Ok(Expr::In(operands.remove(0).into(), operands))
    }

    /// The target compares text exactly, so it is told what the source's collation ignores.
    fn comparable(&self, values: Vec<Typed>) -> Translated<(Vec<Expr>, Class)> {
        let (operands, class, equality) = unify(values)?;
        let has_letters =
            |it: &Expr| !matches!(it, Expr::Text(text) if !text.contains(char::is_alphabetic));
        let folds =
            equality.ignores_ascii_case && operands.iter().filter(|it| has_letters(it)).count() > 1;
        if class != Class::Text || equality == Equality::default() {
            return Ok((operands, class));
        } else if folds && self.is_stored {
            return Err("it depends on a collation".to_owned());
        }
        let fold = |mut operand: Expr| {
            for (needed, function) in
                [(equality.ignores_trailing_spaces, "rtrim"), (folds, "lower")]
            {
                operand = if needed { operand.pass_to(function) } else { operand };
            }
            operand
        };
        Ok((operands.into_iter().map(fold).collect(), class))
    }

    /// Engines differ on the case of letters and on escapes, so the pattern may have neither.
    fn like(&self, value: &ast::Expr, pattern: &ast::Expr) -> Translated<Expr> {
        match (self.value(value)?, self.value(pattern)?.expr) {
            (Typed { expr, class: Class::Text, .. }, Expr::Text(text))
                if !text.contains(|c: char| c.is_alphabetic() || c == '\\') =>
            {
                Ok(expr.infix("LIKE", Expr::Text(text)))
            }
            _ => unknown(&format!("LIKE {pattern}")),
        }
    }

    fn arithmetic(
        &self,
        left: &ast::Expr,
        operator: &'static str,
        right: &ast::Expr,
    ) -> Translated {
        let (mut operands, class, _) = unify(self.values([left, right])?)?;
        if !class.is_number() || (class == Class::Decimal && !self.has_decimals()) {
            return unknown(&format!("{left} {operator} {right}"));
        }
        let (right, mut left) = (operands.remove(1), operands.remove(0));
        if class == Class::Integer {
            left = Expr::Call(Function::Widen, vec![left]);
        }
        Ok(class.of_value(left.infix(operator, right)))
    }
}

/// Of an array that PostgreSQL has made of a list.
fn elements(expr: &ast::Expr) -> Translated<&[ast::Expr]> {
    match bare(expr) {
        ast::Expr::Cast { expr, data_type, .. } if data_type.to_string() == "TEXT[]" => {
            elements(expr)
        }
        ast::Expr::Array(array) => Ok(&array.elem),
        _ => unknown(expr),
    }
}
