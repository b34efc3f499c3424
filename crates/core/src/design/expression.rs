//! The expressions and queries that mean the same in every engine.

use crate::TableName;

#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    /// In the SQL of the engine that it was read from, and of use only there.
    Own(String),
    Null,
    Truth(bool),
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    Column {
        of: Option<String>,
        name: String,
    },
    /// Operators are spelled as in standard SQL.
    Prefix(&'static str, Box<Expr>),
    Postfix(Box<Expr>, &'static str),
    Infix(Box<Expr>, &'static str, Box<Expr>),
    In(Box<Expr>, Vec<Expr>),
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Call(Function, Vec<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    /// One that every engine has under this name.
    Standard(&'static str),
    CountRows,
    /// Null if any argument is.
    Concat,
    CharLength,
    /// For a check: it may fail with an error, and not be false.
    IsJson,
    /// An integer, as one that arithmetic takes to have 64 bits and a sign.
    Widen,
    /// A label of an enumeration, as text.
    Label,
    Now {
        clock: Clock,
        precision: u8,
    },
    Today(Clock),
    RandomUuid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// What a clock shows in the session's time zone.
    Local,
    Utc,
    /// The instant, for a column that knows about time zones.
    Absolute,
}

#[derive(Debug, Clone)]
pub struct Select {
    pub distinct: bool,
    /// Each with its name.
    pub outputs: Vec<(Expr, String)>,
    pub sources: Vec<Source>,
    pub filter: Option<Expr>,
    pub groups: Vec<Expr>,
    pub having: Option<Expr>,
    /// Each with whether it descends.
    pub order: Vec<(Expr, bool)>,
}

#[derive(Debug, Clone)]
pub struct Source {
    pub table: TableName,
    pub alias: String,
    /// To the sources before it.
    pub join: Join,
}

#[derive(Debug, Clone)]
pub enum Join {
    Cross,
    Inner(Expr),
    Left(Expr),
}

impl Expr {
    pub fn infix(self, operator: &'static str, right: Self) -> Self {
        Self::Infix(Box::new(self), operator, Box::new(right))
    }

    pub fn pass_to(self, function: &'static str) -> Self {
        Self::Call(Function::Standard(function), vec![self])
    }

    pub fn is_literal(&self) -> bool {
        matches!(
            self,
            Self::Null | Self::Truth(_) | Self::Number(_) | Self::Text(_) | Self::Bytes(_)
        )
    }
}
