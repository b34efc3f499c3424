//! The two changes that the proxy makes to a client's SQL.

use std::borrow::Cow;
use std::ops::Range;

use segue_mysqlclient::quote_ident;

use super::lexer::{Sql, name_of};
use crate::sql::lexer::Token;

/// What `FOUND_ROWS()` and `ROW_COUNT()` returned before the proxy ran a statement of its own.
#[derive(Debug, Clone, Copy)]
pub struct Recalled {
    pub found_rows: i64,
    pub row_count: i64,
}

impl<'a> Sql<'a> {
    /// Writes `name` wherever the database goes by one of its other names.
    pub fn with_database(self, name: &str, is_other: impl Fn(&[u8]) -> bool) -> Cow<'a, [u8]> {
        let (mut sure, mut doubtful, mut is_also_a_table) = (Vec::new(), Vec::new(), false);
        let (mut tokens, mut previous, mut first) = (self.tokens(), None::<Token>, None);
        while let Some(token) = tokens.next() {
            let command: Token = *first.get_or_insert(token);
            let follows = |words| previous.is_some_and(|it| it.is_any(words));
            if token.is_name() && is_other(token.inside()) {
                let is_second = previous.is_some_and(|it| it.is_symbol(b'.'));
                let is_qualifier = !is_second && tokens.peek().is_some_and(|it| it.is_symbol(b'.'));
                let edit = (span(token, token), quote_ident(name));
                if !is_qualifier {
                    let is_listed = command.is("show") && follows(&["from", "in"]) && !is_second;
                    match command.is("use") || is_listed && ends_show(tokens.peek(), self) {
                        true => sure.push(edit),
                        false => is_also_a_table = true,
                    }
                } else if follows(&["from", "join", "into", "update", "table", "call"])
                    || tokens.clone().nth(2).is_some_and(|it| it.is_symbol(b'.'))
                {
                    sure.push(edit);
                } else {
                    doubtful.push(edit);
                }
            }
            first.take_if(|_| token.is_symbol(b';'));
            previous = Some(token);
        }
        sure.extend(doubtful.into_iter().filter(|_| !is_also_a_table));
        sure.sort_by_key(|(range, _)| range.start);
        self.edited(sure)
    }

    /// Puts the values in place of the calls. A call that is a whole column keeps its name.
    pub fn with_recalled(self, recalled: Recalled) -> Cow<'a, [u8]> {
        let (mut tokens, mut edits, mut starts_column, mut depth) =
            (self.tokens(), Vec::new(), false, 0);
        while let Some(token) = tokens.next().filter(|it| !it.is_symbol(b';')) {
            let value = match token.folded().get() {
                b"found_rows" => Some(recalled.found_rows),
                b"row_count" => Some(recalled.row_count),
                _ => None,
            };
            if let Some(value) = value
                && tokens.next_if(|it| it.is_symbol(b'(')).is_some()
                && let Some(last) = tokens.next()
            {
                let mut text = format!("CAST({value} AS SIGNED)");
                if starts_column
                    && tokens.peek().is_none_or(|it| it.is_symbol(b',') || it.is_symbol(b';'))
                {
                    text += &format!(" AS `{}()`", name_of(token));
                }
                edits.push((span(token, last), text));
            }
            depth += i32::from(token.is_symbol(b'(')) - i32::from(token.is_symbol(b')'));
            starts_column = depth == 0 && (token.is("select") || token.is_symbol(b','));
        }
        self.edited(edits)
    }

    fn edited(self, edits: Vec<(Range<usize>, String)>) -> Cow<'a, [u8]> {
        if edits.is_empty() {
            return self.text.into();
        }
        let (mut text, mut copied) = (Vec::with_capacity(self.text.len()), 0);
        for (range, replacement) in edits {
            text.extend_from_slice(&self.text[copied..range.start]);
            text.extend_from_slice(replacement.as_bytes());
            copied = range.end;
        }
        text.extend_from_slice(&self.text[copied..]);
        text.into()
    }
}

/// In `SHOW COLUMNS FROM a FROM b` only the second name is a database's.
fn ends_show(next: Option<Token>, sql: Sql) -> bool {
    let of_table = sql
        .tokens()
        .take(4)
        .any(|it| it.is_any(&["columns", "fields", "index", "indexes", "keys"]));
    let names = sql.tokens().filter(|it| it.is_any(&["from", "in"])).count();
    !of_table || names > 1 && !next.is_some_and(|it| it.is_any(&["from", "in"]))
}

fn span(first: Token, last: Token) -> Range<usize> {
    first.start..last.start + last.text.len()
}
