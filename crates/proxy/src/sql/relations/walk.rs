//! Walks one statement and notes the names that stand where only a relation can.

use super::{Path, Reference, Relations, name_list};
use crate::sql::lexer::{Kind, Token};

/// Words that may stand between a keyword and its relation.
const FILLERS: [&str; 5] = ["only", "lateral", "concurrently", "table", "verbose"];
/// The same, in statements that define or maintain relations.
const UTILITY_FILLERS: [&str; 10] = [
    "if",
    "not",
    "exists",
    "full",
    "freeze",
    "analyze",
    "temp",
    "temporary",
    "unlogged",
    "sequence",
];
const MOST_WRAPPING_TOKENS: usize = 16;
const SEQUENCE_FUNCTIONS: [&str; 3] = ["nextval", "currval", "setval"];
const LOOKUP_FUNCTIONS: [&str; 2] = ["to_regclass", "pg_get_serial_sequence"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Nothing,
    /// An item of `FROM`, which may also be a function or a common table expression.
    Source,
    Target,
    /// The target of a statement that is not a query.
    Object,
}

/// One level of parentheses.
#[derive(Default)]
struct Level {
    /// Only here does `FROM` name relations: not in `extract(… FROM …)` or `COPY … FROM`.
    is_query: bool,
    modifies: bool,
    has_join: bool,
    /// What a comma is followed by.
    list: Option<Expected>,
    expressions: Vec<String>,
    /// Inside `WITH`, whether it is recursive.
    with: Option<bool>,
    /// An expression's name, and where its body opens. It hides a table only after the body.
    pending: Option<(String, usize)>,
    opened_at: usize,
    /// How many references had been found before the `WITH`.
    with_start: usize,
}

pub(super) struct Walk<'a> {
    tokens: &'a [Token<'a>],
    path: &'a Path,
    /// In procedural code, `SELECT … INTO` names variables.
    procedural: bool,
    found: &'a mut Relations,
    position: usize,
    expected: Expected,
    level: Level,
    outer: Vec<Level>,
    /// The indexes of references that a later, recursive expression cannot hide.
    targets: Vec<usize>,
}

impl<'a> Walk<'a> {
    pub fn new(
        tokens: &'a [Token<'a>],
        path: &'a Path,
        procedural: bool,
        found: &'a mut Relations,
    ) -> Self {
        let (level, outer, targets) = (Level::default(), Vec::new(), Vec::new());
        let expected = Expected::Nothing;
        Self { tokens, path, procedural, found, position: 0, expected, level, outer, targets }
    }

    pub fn run(mut self) {
        while let Some(token) = self.tokens.get(self.position) {
            match token.kind {
                Kind::Symbol(b'(' | b'[') => self.open(),
                Kind::Symbol(b')' | b']') => self.close(),
                Kind::Symbol(b',') if self.level.with.is_some() && self.expression(1) => {}
                Kind::Symbol(b',') => self.expected = self.level.list.unwrap_or(Expected::Nothing),
                Kind::Symbol(b'&') => {
                    let escaped = self.before(1, &["u"])
                        && self.at(1).is_some_and(|it| it.kind == Kind::QuotedName);
                    self.found.is_opaque |= escaped;
                }
                Kind::String => self.string(token),
                Kind::Word | Kind::QuotedName => self.name(token),
                _ => self.expected = Expected::Nothing,
            }
            self.position += 1;
        }
    }

    fn at(&self, offset: isize) -> Option<&'a Token<'a>> {
        self.tokens.get(self.position.checked_add_signed(offset)?)
    }

    fn before(&self, distance: isize, keywords: &[&str]) -> bool {
        self.at(-distance).is_some_and(|token| token.is_any(keywords))
    }

    fn symbol_at(&self, offset: isize, symbol: u8) -> bool {
        self.at(offset).is_some_and(|token| token.is_symbol(symbol))
    }

    fn open(&mut self) {
        let inner = Level { opened_at: self.position, ..Level::default() };
        self.outer.push(std::mem::replace(&mut self.level, inner));
        if self.expected != Expected::Source {
            self.expected = Expected::Nothing;
        }
    }

    fn close(&mut self) {
        let inner = std::mem::replace(&mut self.level, self.outer.pop().unwrap_or_default());
        let finished = self.level.pending.take_if(|(_, body)| *body == inner.opened_at);
        self.level.expressions.extend(finished.map(|(name, _)| name));
        let were_options = inner.opened_at == 1 && self.tokens[0].is_any(&["vacuum", "analyze"]);
        self.expected = if were_options { Expected::Object } else { Expected::Nothing };
    }

    /// Reads `name [(columns)] AS [NOT] [MATERIALIZED]` if it stands `offset` ahead.
    fn expression(&mut self, offset: isize) -> bool {
        let Some(name) = self.at(offset).filter(|token| token.is_name()) else { return false };
        let mut next = offset + 1;
        if self.symbol_at(next, b'(') {
            next += 1;
            while self.at(next).is_some_and(|it| it.is_name() || it.is_symbol(b',')) {
                next += 1;
            }
            next += 1;
        }
        if !self.at(next).is_some_and(|token| token.is("as")) {
            return false;
        }
        while self.at(next).is_some_and(|token| token.is_any(&["as", "not", "materialized"])) {
            next += 1;
        }
        let (name, body) = (name.value(), self.position + next as usize);
        if self.level.with == Some(true) {
            // Recursive expressions may name themselves, and those that follow.
            let references = &mut self.found.references;
            for index in (self.level.with_start..references.len()).rev() {
                let reference = &references[index];
                if reference.schema.is_none()
                    && reference.name == name
                    && !self.targets.contains(&index)
                {
                    references.remove(index);
                    self.targets.iter_mut().filter(|it| **it > index).for_each(|it| *it -= 1);
                }
            }
            self.level.expressions.push(name);
        } else {
            self.level.pending = Some((name, body));
        }
        self.position = body - 1;
        true
    }

    fn name(&mut self, token: &Token) {
        // After a dot, and as a label, even reserved words are plain names.
        let is_label = self.before(1, &["as"])
            && !token.is_any(&[
                "select", "with", "table", "values", "insert", "update", "delete", "merge",
            ]);
        if self.symbol_at(-1, b'.') || is_label {
            return self.function(token);
        }
        if self.expected == Expected::Nothing || token.is_any(&["select", "with", "values"]) {
            self.expected = Expected::Nothing;
            self.function(token);
            if token.kind == Kind::Word {
                self.keyword(token.folded().get());
            }
        } else if token.is("rows") && self.at(1).is_some_and(|next| next.is("from")) {
            (self.expected, self.position) = (Expected::Nothing, self.position + 1);
        } else if !(token.is_any(&FILLERS)
            || self.expected == Expected::Object
                && token.is_any(&UTILITY_FILLERS)
                && self.at(1).is_some_and(Token::is_name))
        {
            self.relation(token);
        } else if token.is("only") && self.symbol_at(1, b'(') {
            self.expected = Expected::Source;
        }
    }

    fn function(&mut self, name: &Token) {
        if self.symbol_at(1, b'(') {
            self.found.calls.push(name.value());
            if name.is_any(&SEQUENCE_FUNCTIONS) || name.is_any(&LOOKUP_FUNCTIONS) {
                self.named_argument(name);
            }
        }
        let name = name.folded();
        let locks = [&b"pg_advisory_"[..], b"pg_try_advisory_"];
        self.found.takes_advisory_lock |= locks.iter().any(|it| name.get().starts_with(it));
    }

    /// The first argument of a function that takes a relation's name.
    fn named_argument(&mut self, function: &Token) {
        let wraps = |token: &Token| {
            matches!(token.kind, Kind::Symbol(b'(' | b'.'))
                || token.is_any(&["pg_catalog", "cast"])
                || token.is_any(&LOOKUP_FUNCTIONS)
        };
        let rest = self.tokens[self.position + 1..].iter().take(MOST_WRAPPING_TOKENS);
        let mut rest = rest.skip_while(|token| wraps(token));
        let is_joined = |next: Option<&Token>| next.is_some_and(|token| token.is_symbol(b'|'));
        match rest.next().filter(|_| !is_joined(rest.next())) {
            Some(name) if name.kind == Kind::String => self.refer_to(name_list(&name.value())),
            Some(name) if name.kind == Kind::Parameter => {
                self.found.name_parameters.extend(name.parameter_index());
            }
            _ => self.found.is_opaque |= function.is_any(&SEQUENCE_FUNCTIONS),
        }
    }

    fn keyword(&mut self, keyword: &[u8]) {
        let command = |names: &[&str]| self.tokens[0].is_any(names);
        let starts = self.position == 0
            || self.procedural && self.before(1, &["begin", "then", "else", "loop"]);
        let defines = self.outer.is_empty()
            && !self.level.is_query
            && command(&["create", "alter", "drop", "refresh", "comment", "grant", "revoke"]);
        match keyword {
            b"select" | b"values" | b"perform" if keyword == b"select" || !self.level.is_query => {
                (self.level.is_query, self.level.with, self.level.list) = (true, None, None);
            }
            b"with" => {
                let recursive = self.at(1).is_some_and(|token| token.is("recursive"));
                self.level.with = Some(recursive);
                self.level.with_start = self.found.references.len();
                if !self.expression(1 + isize::from(recursive)) {
                    self.level.with = None;
                }
            }
            b"from" if self.before(1, &["delete"]) && !self.level.is_query => self.modify(),
            b"from" if self.before(1, &["distinct"]) && self.before(2, &["is", "not"]) => {}
            b"from" if self.level.is_query => self.expect_list(Expected::Source),
            b"join" => {
                self.level.has_join = true;
                self.expect_list(Expected::Source);
            }
            b"using" if self.level.modifies && !self.level.has_join => {
                self.expect_list(Expected::Source);
            }
            b"update"
                if !self.level.is_query
                    && (!defines || self.before(1, &["as"]))
                    && self.at(1).is_some_and(Token::is_name)
                    && !self.before(1, &["on", "for"]) =>
            {
                self.modify();
            }
            b"into" if self.before(1, &["insert", "merge"]) => self.modify(),
            b"into" if !self.procedural => self.expected = Expected::Object,
            b"table" if starts || !defines && !command(&["reindex"]) || self.before(1, &["as"]) => {
                self.expected = Expected::Source;
            }
            b"index" if self.position == 1 && command(&["drop", "alter", "reindex"]) => {
                self.expect_list(Expected::Object);
            }
            b"table" | b"view" | b"sequence"
                if defines && command(&["drop", "grant", "revoke"]) =>
            {
                self.expect_list(Expected::Object);
            }
            b"table" | b"view" | b"sequence"
                if keyword == b"table" || defines && self.position < 5 =>
            {
                self.expected = Expected::Object;
            }
            b"truncate" | b"lock" | b"vacuum" | b"analyze" | b"cluster" if starts => {
                self.expect_list(Expected::Object);
            }
            b"copy" if starts => self.expected = Expected::Target,
            b"references" if !command(&["grant", "revoke"]) => self.expected = Expected::Target,
            b"like" if self.symbol_at(-1, b'(') => self.expected = Expected::Target,
            b"of" | b"partition"
                if defines && self.before(1, &["partition", "attach", "detach"]) =>
            {
                self.expected = Expected::Target;
            }
            b"on" if defines && command(&["grant", "revoke"]) => self.expect_list(Expected::Object),
            b"on"
                if defines
                    && self
                        .tokens
                        .iter()
                        .take(5)
                        .any(|it| it.is_any(&["index", "trigger", "policy"])) =>
            {
                self.expected = Expected::Target;
            }
            b"set" if self.level.modifies => self.level.list = None,
            b"from" | b"to" if defines => self.level.list = None,
            b"where" | b"group" | b"having" | b"window" | b"order" | b"limit" | b"offset"
            | b"fetch" | b"for" | b"returning" | b"do" => self.level.list = None,
            _ => {}
        }
    }

    fn modify(&mut self) {
        (self.level.is_query, self.level.modifies, self.level.with) = (true, true, None);
        self.expected = Expected::Target;
    }

    fn expect_list(&mut self, expected: Expected) {
        (self.expected, self.level.list) = (expected, Some(expected));
    }

    fn relation(&mut self, first: &Token) {
        let mut names = vec![first.value()];
        while self.symbol_at(1, b'.')
            && let Some(part) = self.at(2).filter(|token| token.is_name())
        {
            names.push(part.value());
            self.position += 2;
        }
        if std::mem::replace(&mut self.expected, Expected::Nothing) != Expected::Source {
            self.targets.push(self.found.references.len());
            return self.refer_to(names);
        }
        let mut levels = self.outer.iter().chain([&self.level]);
        let is_hidden = names.len() == 1 && levels.any(|it| it.expressions.contains(&names[0]));
        drop(levels);
        if self.symbol_at(1, b'(') {
            self.function(&self.tokens[self.position]);
        } else if !is_hidden {
            self.refer_to(names);
        }
    }

    fn string(&mut self, token: &Token) {
        self.expected = Expected::Nothing;
        let is_cast = self.symbol_at(1, b':')
            && [3, 5].iter().any(|&at| self.at(at).is_some_and(|it| it.is("regclass")));
        if is_cast {
            self.refer_to(name_list(&token.value()));
        }
    }

    fn refer_to(&mut self, mut names: Vec<String>) {
        if let Some(name) = names.pop() {
            let reference = Reference { schema: names.pop(), name, path: self.path.clone() };
            self.found.references.push(reference);
        }
    }
}
