//! Finding places in a statement, and changing what is there.

use crate::lexer::{Token, tokens_under};

/// `sql_mode` is what `sql` was written for.
pub fn tokens<'a>(sql: &'a str, sql_mode: &str) -> Vec<Token<'a>> {
    tokens_under(sql, sql_mode).collect()
}

impl Token<'_> {
    pub fn is_backquoted(&self) -> bool {
        self.text.starts_with('`')
    }

    /// What it says where a name is expected.
    pub fn name(&self) -> Option<String> {
        match self.text.chars().next()? {
            '`' | '"' => {
                let mark = &self.text[..1];
                Some(self.text[1..].strip_suffix(mark)?.replace(&mark.repeat(2), mark))
            }
            '_' | '$' => Some(self.text.to_owned()),
            first => (!first.is_ascii_punctuation()).then(|| self.text.to_owned()),
        }
    }
}

/// The place of the `)` that closes the `(` at `open`.
pub fn closing(tokens: &[Token<'_>], open: usize) -> Option<usize> {
    let mut depth = 0;
    let closes = |token: &Token<'_>| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0
    };
    Some(open + tokens[open..].iter().position(closes)?)
}

/// Replaces the bytes from `start` to `end`.
pub struct Edit {
    pub start: usize,
    pub end: usize,
    pub text: String,
}

impl Edit {
    pub fn replace(token: &Token<'_>, text: impl Into<String>) -> Self {
        Self { start: token.start, end: token.end(), text: text.into() }
    }

    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Self { start: at, end: at, text: text.into() }
    }
}

/// The edits must not overlap.
pub fn edited(sql: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.start, edit.end));
    let (mut result, mut done) = (String::new(), 0);
    for edit in edits {
        result.extend([&sql[done..edit.start], &edit.text]);
        done = edit.end;
    }
    result + &sql[done..]
}
