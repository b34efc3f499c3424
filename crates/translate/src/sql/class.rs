//! As much of an expression's type as it takes to tell whether engines agree on it.

use segue_core::Kind;
use segue_core::design::{ColumnDesign, Equality, Expr, Function};

use super::Translated;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Null,
    Truth,
    Integer,
    Decimal,
    Float,
    Text,
    Label,
    Date,
    DateTime,
    Instant,
    /// Can only be passed on, or tested for null.
    Opaque,
}

#[derive(Debug, Clone)]
pub struct Typed {
    pub expr: Expr,
    pub class: Class,
    pub equality: Equality,
}

impl Class {
    pub fn of_kind(kind: &Kind) -> Self {
        match kind {
            Kind::Boolean => Self::Truth,
            Kind::Integer { .. } => Self::Integer,
            Kind::Decimal(_) => Self::Decimal,
            Kind::Float { .. } => Self::Float,
            Kind::Text { .. } => Self::Text,
            Kind::Enum(_) => Self::Label,
            Kind::Date(_) => Self::Date,
            Kind::DateTime { .. } => Self::DateTime,
            Kind::Instant { .. } => Self::Instant,
            _ => Self::Opaque,
        }
    }

    pub fn of(from: &ColumnDesign, to: &ColumnDesign) -> Self {
        match (Self::of_kind(&from.kind), Self::of_kind(&to.kind)) {
            (ours, theirs) if ours == theirs => ours,
            (Self::Truth, Self::Integer) => Self::Truth,
            (Self::Integer, Self::Decimal) => Self::Decimal,
            (Self::Label, Self::Text) => Self::Label,
            (Self::Instant, Self::DateTime) => Self::Instant,
            _ => Self::Opaque,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub fn of_value(self, expr: Expr) -> Typed {
        Typed { expr, class: self, equality: Equality::default() }
    }
}

impl Typed {
    /// The same value as one of `class`, if all engines would take it for that.
    pub fn taken_as(self, class: Class) -> Option<Self> {
        let expr = match (self.class, class, self.expr) {
            (ours, _, expr) if ours == class || ours == Class::Null => expr,
            (ours, _, expr) if ours.is_number() && class.is_number() => expr,
            (_, Class::Truth, Expr::Number(number)) if number == "0" || number == "1" => {
                Expr::Truth(number == "1")
            }
            (_, Class::Integer, Expr::Truth(truth)) => Expr::Number(u8::from(truth).to_string()),
            (Class::Label, Class::Text, expr) => Expr::Call(Function::Label, vec![expr]),
            (_, Class::Date, Expr::Text(text)) if is_moment(&text, 10) => Expr::Text(text),
            (_, Class::DateTime, Expr::Text(text)) if is_moment(&text, 19) => Expr::Text(text),
            (_, Class::DateTime, Expr::Text(text)) if is_moment(&text, 10) => {
                Expr::Text(text + " 00:00:00")
            }
            _ => return None,
        };
        Some(Self { expr, class, ..self })
    }
}

/// Whether `text` is the first `length` characters of a date and a time.
fn is_moment(text: &str, length: usize) -> bool {
    let fits =
        |(c, wanted): (char, char)| if wanted == '9' { c.is_ascii_digit() } else { c == wanted };
    let has_zero = text.starts_with("0000") || text.contains("-00");
    text.len() == length && text.chars().zip("9999-99-99 99:99:99".chars()).all(fits) && !has_zero
}

/// Gives `values` one class, and returns it with the loosest of their equalities.
pub fn unify(values: Vec<Typed>) -> Translated<(Vec<Expr>, Class, Equality)> {
    let classes = || values.iter().map(|value| value.class);
    let of_columns = values.iter().filter(|it| !it.expr.is_literal()).map(|it| it.class).max();
    let class = match of_columns.filter(|class| !class.is_number()).or(classes().max()) {
        Some(Class::Label) => Class::Text,
        Some(Class::Opaque) => {
            return Err("it computes with a type that engines treat differently".into());
        }
        class => class.unwrap_or(Class::Null),
    };
    let equality =
        values.iter().map(|it| it.equality).find(|it| !it.is_exact()).unwrap_or_default();
    let exprs = values.into_iter().map(|value| Some(value.taken_as(class)?.expr));
    let exprs =
        exprs.collect::<Option<_>>().ok_or("it mixes types, which engines convert differently")?;
    Ok((exprs, class, equality))
}
