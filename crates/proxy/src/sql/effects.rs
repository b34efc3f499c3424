//! What a statement may do to its session. Ordinary statements are read without allocating.

use std::ops::Range;

use super::Routine;
use super::lexer::{Kind, Lexer, Sql, Token};

/// Only `changes` must be exact. The rest says what to ask the server later, so it may say too much.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    /// The settings that it names, in lower case.
    pub settings: Vec<String>,
    /// The parameters that hold a setting's name.
    pub setting_parameters: Vec<usize>,
    /// It changes settings beyond the end of the transaction.
    pub keeps_settings: bool,
    /// It does so under a name that only the server will know.
    pub computes_setting: bool,
    pub resets_settings: bool,
    /// It may change which schemas unqualified names are looked for in.
    pub changes_path: bool,
    pub changes_relations: bool,
    pub changes_listening: bool,
    /// State that cannot move, which it may create.
    pub pin: Option<&'static str>,
    pub lifts_read_only: bool,
    pub copies_in: bool,
    /// It may draw from a sequence.
    pub inserts: bool,
    /// It only asks what the session has drawn from a sequence.
    pub recalls_id: bool,
    /// It reads the catalog of types, or converts type names to OIDs.
    pub looks_up_types: bool,
    pub changes: Vec<Change>,
    /// The prepared statements that it runs with `EXECUTE`.
    pub executes: Vec<String>,
}

/// A change to the session's prepared statements.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `text` is where the whole `PREPARE` stands.
    Prepare {
        name: String,
        text: Range<usize>,
    },
    Deallocate(String),
    DeallocateAll,
}

impl Effects {
    pub fn of(sql: Sql) -> Self {
        let mut effects = Self::default();
        let mut tokens = sql.tokens();
        while let Some(first) = tokens.next() {
            if !first.is_symbol(b';') {
                effects.statement(sql, first, &mut tokens);
            }
        }
        effects
    }

    pub fn of_routine(routine: &Routine) -> Self {
        let mut effects = Self::default();
        effects.block(routine.body());
        effects.computes_setting |=
            effects.keeps_settings && !effects.setting_parameters.is_empty();
        effects
    }

    pub fn guards_read_only(setting: &str) -> bool {
        matches!(setting, "default_transaction_read_only" | "transaction_read_only")
    }

    pub fn steers_path(setting: &str) -> bool {
        matches!(setting, "search_path" | "schema" | "role" | "session_authorization")
    }

    fn statement(&mut self, sql: Sql, first: Token, tokens: &mut Lexer) {
        let mut prepared = None;
        let command = first.folded();
        self.recalls_id = false;
        match command.get() {
            b"set" | b"reset" => self.set(tokens.clone()),
            b"discard" if tokens.peek().is_some_and(|token| token.is("all")) => {
                self.reset_all();
                (self.changes_listening, self.changes_relations) = (true, true);
                self.changes.push(Change::DeallocateAll);
            }
            b"insert" | b"merge" | b"copy" | b"call" => self.inserts = true,
            b"select" => self.recalls_id = recalls_id(tokens),
            b"listen" | b"unlisten" => self.changes_listening = true,
            b"create" | b"alter" | b"drop" | b"discard" => self.changes_relations = true,
            b"prepare" => {
                let name = tokens.next_if(|token| token.is_name());
                let is_two_phase = tokens.peek().is_some_and(|token| token.kind == Kind::String);
                prepared = name.filter(|_| !is_two_phase).map(|name| name.value());
            }
            b"deallocate" => match until_end(tokens.clone()).last() {
                Some(token) if token.is("all") => self.changes.push(Change::DeallocateAll),
                Some(token) => self.changes.push(Change::Deallocate(token.value())),
                None => {}
            },
            b"execute" => self.executes.extend(tokens.peek().map(|name| name.value())),
            _ => {}
        }

        let (mut previous, mut end) = (first, sql.text.len());
        while let Some(token) = tokens.next() {
            match token.kind {
                Kind::Symbol(b';') => {
                    end = token.start;
                    break;
                }
                Kind::String if command.get() == b"do" => self.block(sql.within(&token.value())),
                Kind::Word | Kind::QuotedName => self.word(previous, token, tokens),
                _ => {}
            }
            previous = token;
        }
        if let Some(name) = prepared {
            // Its parameters will be expressions in an `EXECUTE`.
            self.computes_setting |= self.keeps_settings && !self.setting_parameters.is_empty();
            self.changes.push(Change::Prepare { name, text: first.start..end });
        }
    }

    fn word(&mut self, previous: Token, token: Token, rest: &Lexer) {
        match token.folded().get() {
            b"set_config" => self.set_config(rest.clone()),
            b"insert" | b"nextval" => self.inserts = true,
            b"write" if previous.is("read") => self.lifts_read_only = true,
            b"stdin" | b"stdout" if previous.is("from") => self.copies_in = true,
            b"execute" => {
                let name = rest.peek().filter(Token::is_name);
                self.executes.extend(name.map(|name| name.value()));
            }
            b"hold" if previous.is("with") => self.pin = Some("a held cursor"),
            b"temp" | b"temporary" if previous.is_any(&["create", "into", "local", "global"]) => {
                (self.pin, self.changes_relations) = (Some("a temporary table"), true);
            }
            b"pg_advisory_lock"
            | b"pg_advisory_lock_shared"
            | b"pg_try_advisory_lock"
            | b"pg_try_advisory_lock_shared" => self.pin = Some("an advisory lock"),
            b"pg_settings" if rest.peek().is_some_and(|next| next.is("set")) => {
                self.note("pg_settings".into(), true);
                (self.lifts_read_only, self.changes_path) = (true, true);
            }
            b"pg_type" | b"pg_enum" | b"pg_range" | b"pg_attribute" | b"regtype"
            | b"to_regtype" | b"format_type" | b"pg_typeof" => self.looks_up_types = true,
            _ => {}
        }
    }

    /// In procedural code, a command can start anywhere.
    fn block(&mut self, code: Sql) {
        let (mut tokens, mut previous) = (code.tokens(), None::<Token>);
        while let Some(token) = tokens.next() {
            let starts =
                |it: Token| it.is_symbol(b';') || it.is_any(&["begin", "then", "else", "loop"]);
            if token.is_any(&["set", "reset"]) && previous.is_none_or(starts) {
                self.set(tokens.clone());
            } else if token.is_any(&["listen", "unlisten"]) {
                self.changes_listening = true;
            } else if token.is("execute") {
                // Dynamic SQL may set anything, and the role matters most.
                self.note("role".into(), true);
                // Each level needs a quoting of its own, which bounds the depth by the text's length.
                let text = tokens.clone().take(3).find(|it| it.text[0] == b'\'');
                text.into_iter().for_each(|text| self.block(code.within(&text.value())));
            } else if token.is_name() {
                self.word(previous.unwrap_or(token), token, &tokens);
            }
            previous = Some(token);
        }
    }

    /// What follows `SET` or `RESET`.
    fn set(&mut self, mut tokens: Lexer) {
        let qualifies = |tokens: &Lexer| tokens.clone().nth(1).is_some_and(|it| it.is_name());
        let scope =
            qualifies(&tokens).then(|| tokens.next_if(|it| it.is_any(&["local", "session"])));
        let is_local = scope.flatten().is_some_and(|token| token.is("local"));
        let Some(first) = tokens.next_if(|token| token.is_name()) else { return };
        let mut name = first.value().to_ascii_lowercase();
        while tokens.next_if(|token| token.is_symbol(b'.')).is_some() {
            name.push('.');
            name.extend(tokens.next().map(|part| part.value().to_ascii_lowercase()));
        }
        self.computes_setting |= !is_local && name.contains('%');
        match name.as_str() {
            "all" => return self.reset_all(),
            "transaction" | "constraints" => return,
            "authorization" | "session" => name = "session_authorization".into(),
            _ => {}
        }
        if Self::guards_read_only(&name) {
            self.lifts_read_only |= !until_end(tokens).last().is_some_and(is_true);
        }
        self.note(name, !is_local);
    }

    fn set_config(&mut self, mut tokens: Lexer) {
        if tokens.next_if(|token| token.is_symbol(b'(')).is_none() {
            return;
        }
        let (mut arguments, mut depth) = (vec![Vec::new()], 0usize);
        // Far enough for any sensible call, and keeps nested calls from taking quadratic time.
        for token in tokens.take(1_000) {
            match token.kind {
                Kind::Symbol(b')') if depth == 0 => break,
                Kind::Symbol(b',') if depth == 0 => {
                    arguments.push(Vec::new());
                    continue;
                }
                Kind::Symbol(b'(' | b'[') => depth += 1,
                Kind::Symbol(b')' | b']') => depth = depth.saturating_sub(1),
                _ => {}
            }
            arguments.last_mut().into_iter().for_each(|argument| argument.push(token));
        }
        let constant = |index: usize| match arguments.get(index)?.as_slice() {
            [only] => Some(*only),
            [value, cast, _, _] if cast.is_symbol(b':') => Some(*value),
            _ => None,
        };
        let is_kept = !constant(2).is_some_and(is_true);
        self.keeps_settings |= is_kept;
        match constant(0) {
            Some(name) if name.kind == Kind::String && !name.text.contains(&b'\\') => {
                let name = name.value().to_ascii_lowercase();
                self.lifts_read_only |=
                    Self::guards_read_only(&name) && !constant(1).is_some_and(is_true);
                self.note(name, is_kept);
            }
            Some(name) if name.kind == Kind::Parameter => {
                self.setting_parameters.extend(name.parameter_index());
            }
            _ => {
                self.computes_setting |= is_kept;
                self.lifts_read_only |= is_kept;
                self.changes_path = true;
            }
        }
    }

    fn note(&mut self, name: String, is_kept: bool) {
        self.keeps_settings |= is_kept;
        self.changes_path |= Self::steers_path(&name);
        self.settings.push(name);
    }

    fn reset_all(&mut self) {
        (self.keeps_settings, self.resets_settings, self.changes_path) = (true, true, true);
    }
}

fn recalls_id(rest: &Lexer) -> bool {
    let is_recall = |token: &Token| token.is_any(&["lastval", "currval"]);
    // Every query passes here, so its first words decide for nearly all.
    rest.clone().take(3).any(|token| is_recall(&token))
        && !rest.clone().any(|token| token.is_any(&["from", "into", "select", "nextval"]))
}

fn until_end(tokens: Lexer<'_>) -> impl Iterator<Item = Token<'_>> {
    tokens.take_while(|token| !token.is_symbol(b';'))
}

fn is_true(token: Token) -> bool {
    let spellings: [&[u8]; 5] = [b"on", b"true", b"t", b"yes", b"1"];
    spellings.iter().any(|spelling| token.inside().eq_ignore_ascii_case(spelling))
}
