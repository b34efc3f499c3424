//! What a request may do to its session. It says what to ask about; the server has the values.

use super::lexer::{Lexer, Sql, name_of};
use crate::sql::lexer::{Kind, Token};

pub const CHARACTER_SETS: [&str; 3] =
    ["character_set_client", "character_set_results", "collation_connection"];

/// Names and literals are spelled as in the statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `@name` or `@@session.name`.
    Variable(Vec<u8>),
    /// The whole `SET ROLE`.
    Role(Vec<u8>),
    TemporaryTable(Vec<u8>),
    /// `None` for a name that is not a literal.
    Lock(Option<Vec<u8>>),
    Unlock(Option<Vec<u8>>),
    UnlockAll,
    TableLocks(bool),
    /// A name, and the whole `PREPARE` if its text is a literal.
    Prepare(String, Option<Vec<u8>>),
    Deallocate(String),
    Handler(String, bool),
}

#[derive(Debug, Clone, Default)]
pub struct Effects {
    /// Each with the index of its statement.
    pub changes: Vec<(usize, Change)>,
    /// It does more than prepare a transaction in a way that can be repeated elsewhere.
    pub does_more_than_open: bool,
    /// It may read or write a table.
    pub does_work: bool,
    /// It runs SQL that is not in its text.
    pub is_opaque: bool,
    /// It asks about the statement before it.
    pub recalls: bool,
    pub starts_writing: bool,
    pub sets_access_mode: bool,
    pub uses: Option<String>,
    /// The id in a lone `KILL`, and whether only the query is meant.
    pub kill: Option<(u32, bool)>,
    statement: usize,
}

impl Effects {
    pub fn of(sql: Sql) -> Self {
        let mut effects = Self::default();
        let mut tokens = sql.tokens();
        while let Some(first) = tokens.next() {
            effects.read_command(first, tokens.clone());
            while let Some(token) = tokens.next().filter(|token| !token.is_symbol(b';')) {
                effects.read_token(token, &tokens);
            }
            effects.statement += 1;
        }
        effects.kill.take_if(|_| effects.statement > 1);
        effects
    }

    pub fn is_single(&self) -> bool {
        self.statement == 1
    }

    fn note(&mut self, change: Change) {
        if self
            .changes
            .last()
            .is_none_or(|(_, last)| *last != change || !matches!(last, Change::Variable(_)))
        {
            self.changes.push((self.statement, change));
        }
    }

    fn note_setting(&mut self, name: &str) {
        let name = name.to_ascii_lowercase();
        self.sets_access_mode |= name.ends_with("_read_only");
        self.note(Change::Variable(format!("@@session.{name}").into_bytes()));
    }

    fn read_command(&mut self, first: Token, mut rest: Lexer) {
        let has = |word| rest.clone().take_while(|it| !it.is_symbol(b';')).any(|it| it.is(word));
        let second = rest.peek().unwrap_or(first);
        let lowered = || name_of(second).to_lowercase();
        let (mut opens, mut works) = (false, false);
        match first.folded().get() {
            b"begin" | b"start" if !second.is_any(&["not", "replica", "slave"]) => {
                (opens, self.starts_writing) = (true, self.starts_writing || has("write"));
                self.note(Change::TableLocks(false));
            }
            b"savepoint" => opens = true,
            b"set" if second.is("transaction") => {
                (opens, self.starts_writing) = (true, self.starts_writing || has("write"));
            }
            b"set" if second.is("role") => {
                self.note(Change::Role(rest.statement_from(first).into()))
            }
            b"set" if second.is_any(&["statement", "password", "default", "resource"]) => {
                works = true
            }
            b"set" => self.read_assignments(rest),
            b"show" if second.is_any(&["warnings", "errors", "count"]) => self.recalls = true,
            b"get" => self.recalls = true,
            b"select" | b"do" | b"commit" | b"rollback" | b"release" => {}
            b"use" => self.uses = Some(name_of(second)),
            b"kill" => {
                rest.skip_any(&["query", "connection"]);
                let id = rest.next().and_then(|it| str::from_utf8(it.text).ok()?.parse().ok());
                self.kill = id.map(|id| (id, second.is("query")));
            }
            b"unlock" if !second.is("instance") => self.note(Change::TableLocks(false)),
            b"deallocate" | b"drop" if second.is("prepare") => {
                rest.nth(1)
                    .into_iter()
                    .for_each(|it| self.note(Change::Deallocate(name_of(it).to_lowercase())));
            }
            word => {
                works = true;
                match word {
                    b"call" | b"execute" => self.is_opaque = true,
                    b"lock" if !second.is("instance") => self.note(Change::TableLocks(true)),
                    b"flush" if has("lock") || has("export") => self.note(Change::TableLocks(true)),
                    b"handler" if has("open") || has("close") => {
                        self.note(Change::Handler(lowered(), has("open")));
                    }
                    b"prepare" => self.read_prepare(first, lowered(), rest),
                    b"create" => self.read_create(rest),
                    _ => {}
                }
            }
        }
        self.does_more_than_open |= !opens;
        self.does_work |= works;
    }

    fn read_token(&mut self, token: Token, rest: &Lexer) {
        match token.kind {
            Kind::Parameter if token.text.starts_with(b"@@") => {
                self.recalls |= token.text.to_ascii_lowercase().ends_with(b"_count");
            }
            Kind::Parameter if token.text.len() > 1 => {
                self.note(Change::Variable(token.text.into()))
            }
            Kind::Word if matches!(token.text.len(), 4 | 8..=17) => {
                let literal = || {
                    let mut ahead = rest.clone().skip(1);
                    let (name, end) = (ahead.next(), ahead.next());
                    let is_whole = end.is_some_and(|it| it.is_symbol(b',') || it.is_symbol(b')'));
                    name.filter(|it| is_whole && it.kind == Kind::String).map(|it| it.text.into())
                };
                match token.folded().get() {
                    b"from" => self.does_work = true,
                    _ if !rest.peek().is_some_and(|it| it.is_symbol(b'(')) => {}
                    b"found_rows" | b"row_count" => self.recalls = true,
                    b"get_lock" => self.note(Change::Lock(literal())),
                    b"release_lock" => self.note(Change::Unlock(literal())),
                    b"release_all_locks" => self.note(Change::UnlockAll),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn read_assignments(&mut self, mut rest: Lexer) {
        let (mut depth, mut starts_one, mut is_global) = (0, true, false);
        while let Some(token) = rest.next().filter(|token| !token.is_symbol(b';')) {
            depth += i32::from(token.is_symbol(b'(')) - i32::from(token.is_symbol(b')'));
            if !std::mem::replace(&mut starts_one, depth == 0 && token.is_symbol(b',')) {
                continue;
            }
            let name = name_of(token).to_ascii_lowercase();
            match name.as_str() {
                // A scope holds for the assignments after it too.
                "global" | "persist" | "persist_only" => (is_global, starts_one) = (true, true),
                "session" | "local" => (is_global, starts_one) = (false, true),
                "names" | "character" | "charset" => {
                    CHARACTER_SETS.iter().for_each(|it| self.note_setting(it))
                }
                "transaction" if !is_global => {
                    self.note_setting("transaction_isolation");
                    return self.note_setting("transaction_read_only");
                }
                _ if token.is_name() && !is_global => self.note_setting(&name),
                _ => {
                    let scoped = ["@@session.", "@@local.", "@@"]
                        .iter()
                        .find_map(|it| name.strip_prefix(it));
                    scoped
                        .filter(|it| !it.contains('.'))
                        .into_iter()
                        .for_each(|it| self.note_setting(it));
                }
            }
        }
    }

    fn read_prepare(&mut self, first: Token, name: String, rest: Lexer) {
        let source = rest.clone().nth(2).filter(|it| it.kind == Kind::String);
        self.note(Change::Prepare(name, source.map(|_| rest.statement_from(first).into())));
        let inner = source.map(|it| Self::of(Sql { text: it.inside(), backslash_escapes: true }));
        for (_, change) in inner.into_iter().flat_map(|it| it.changes) {
            if matches!(change, Change::Variable(_) | Change::TemporaryTable(_)) {
                self.note(change);
            }
        }
    }

    fn read_create(&mut self, mut rest: Lexer) {
        rest.skip_any(&["or", "replace"]);
        if rest.next().is_some_and(|it| it.is("temporary")) {
            rest.skip_any(&["table", "sequence", "if", "not", "exists"]);
            let mut name = rest.next().map(|it| it.text.to_vec()).unwrap_or_default();
            if rest.next().is_some_and(|it| it.is_symbol(b'.')) {
                name.push(b'.');
                name.extend(rest.next().iter().flat_map(|it| it.text));
            }
            self.note(Change::TemporaryTable(name));
        }
    }
}
