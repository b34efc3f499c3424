//! Finds the tables that a statement names, by the words that come before them.

use super::lexer::{Lexer, Sql, name_of};
use crate::sql::lexer::{Kind, Token};

/// Words that may stand where a table's name is expected.
const MODIFIERS: [&str; 13] = [
    "low_priority",
    "high_priority",
    "delayed",
    "quick",
    "ignore",
    "into",
    "table",
    "tables",
    "if",
    "not",
    "exists",
    "lateral",
    "straight_join",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Reference {
    pub database: Option<String>,
    pub name: String,
}

/// One level of parentheses.
#[derive(Clone, Copy, Default)]
struct Level {
    /// It has a statement, so its `FROM` is not that of `EXTRACT` or `TRIM`.
    is_query: bool,
    /// A comma here is followed by a table.
    lists_tables: bool,
}

impl Sql<'_> {
    pub fn tables(self) -> Vec<Reference> {
        let mut tokens = self.tokens();
        let mut finder = Finder::default();
        while let Some(token) = tokens.next() {
            finder.read(token, &mut tokens);
            finder.previous = Some(token).filter(|it| !it.is_symbol(b';'));
        }
        let Finder { mut found, own_names, .. } = finder;
        found.retain(|it| it.database.is_some() || !own_names.contains(&it.name));
        found
    }
}

#[derive(Default)]
struct Finder<'a> {
    found: Vec<Reference>,
    /// Of common table expressions.
    own_names: Vec<String>,
    level: Level,
    outer: Vec<Level>,
    expects_table: bool,
    first: Option<Token<'a>>,
    previous: Option<Token<'a>>,
}

impl<'a> Finder<'a> {
    fn read(&mut self, token: Token<'a>, rest: &mut Lexer<'a>) {
        let expected = std::mem::take(&mut self.expects_table);
        let Some(previous) = self.previous else {
            (self.first, self.level) = (Some(token), Level { is_query: true, lists_tables: false });
            self.level.lists_tables = token.is("update");
            self.expects_table = token
                .is_any(&["insert", "replace", "update", "truncate", "table"])
                || token.is_any(&["handler", "describe", "desc"]);
            if token.is_symbol(b'(') {
                self.outer.push(self.level);
            }
            return;
        };
        match token.kind {
            Kind::Symbol(b'(') => {
                self.outer.push(self.level);
                self.level = Level { is_query: false, lists_tables: expected };
                self.expects_table = expected;
            }
            Kind::Symbol(b')') => self.level = self.outer.pop().unwrap_or_default(),
            Kind::Symbol(b',') => self.expects_table = self.level.lists_tables,
            _ if previous.is_symbol(b'.') => {}
            _ if expected && token.is_any(&MODIFIERS) => self.expects_table = true,
            Kind::Word if self.read_keyword(token, previous, rest) => {}
            Kind::Word | Kind::QuotedName | Kind::String if expected => self.read_name(token, rest),
            Kind::Word | Kind::QuotedName
                if previous.is_any(&["with", "recursive"]) || previous.is_symbol(b',') =>
            {
                self.own_names.extend(defines_expression(rest.clone()).then(|| name_of(token)));
            }
            _ => {}
        }
    }

    fn read_keyword(&mut self, token: Token, previous: Token, rest: &Lexer) -> bool {
        let starts_with = |words| self.first.is_some_and(|first| first.is_any(words));
        let is_call = || rest.peek().is_some_and(|it| it.is_symbol(b'('));
        let (expects, lists) = match token.folded().get() {
            // Index hints, and `FOR UPDATE`.
            _ if previous.is("for") => return true,
            b"select" | b"with" | b"values" => {
                self.level.is_query |= !token.is("values");
                (false, false)
            }
            b"from" if self.level.is_query => (true, true),
            b"join" => (true, true),
            b"straight_join" if self.level.lists_tables => (true, true),
            b"using" if starts_with(&["delete"]) && !is_call() => (true, true),
            b"update" => [!previous.is_any(&["key", "on"]); 2].into(),
            b"into" if !starts_with(&["select", "with"]) => (true, false),
            b"table" => (true, !starts_with(&["create", "alter", "load"])),
            b"tables" if starts_with(&["lock", "flush", "drop"]) => (true, true),
            b"references" => (true, false),
            b"view" if previous.is_any(&["create", "replace", "alter", "drop"]) => (true, false),
            b"on" if starts_with(&["create", "drop"]) && !self.level.lists_tables => {
                (!rest.peek().is_some_and(|it| it.is_any(&["update", "delete"])), false)
            }
            b"where" | b"set" | b"group" | b"order" | b"having" | b"limit" | b"into" | b"union"
            | b"window" | b"returning" | b"dual" | b"json_table" => (false, false),
            _ => return false,
        };
        (self.expects_table, self.level.lists_tables) = (expects, lists);
        true
    }

    fn read_name(&mut self, token: Token, rest: &mut Lexer) {
        let second = rest.next_if(|it| it.is_symbol(b'.')).and_then(|_| rest.next());
        self.found.push(match second {
            Some(second) => Reference { database: Some(name_of(token)), name: name_of(second) },
            None => Reference { database: None, name: name_of(token) },
        });
    }
}

/// Whether `[(columns)] AS (` comes next.
fn defines_expression(mut rest: Lexer) -> bool {
    if rest.next_if(|it| it.is_symbol(b'(')).is_some() {
        rest.find(|it| !it.is_name() && !it.is_symbol(b','));
    }
    rest.next().is_some_and(|it| it.is("as")) && rest.next().is_some_and(|it| it.is_symbol(b'('))
}
