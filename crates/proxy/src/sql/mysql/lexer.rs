//! Splits SQL into tokens where the server would, without allocating.
//!
//! A variable, with its `@` or `@@`, is one token of the kind `Parameter`.

use crate::sql::lexer::{Kind, Token};
use crate::sql::mask::mask_tokens;

#[derive(Debug, Clone, Copy)]
pub struct Sql<'a> {
    pub text: &'a [u8],
    /// `NO_BACKSLASH_ESCAPES` is off.
    pub backslash_escapes: bool,
}

impl<'a> Sql<'a> {
    pub(super) fn tokens(self) -> Lexer<'a> {
        Lexer { sql: self, position: 0, is_in_hint: false }
    }

    /// The statement's shape, without literals.
    pub fn mask(self) -> String {
        mask_tokens(self.tokens())
    }
}

/// A name without its quotes. Under `ANSI_QUOTES` it may look like a string.
pub(super) fn name_of(token: Token) -> String {
    let name = String::from_utf8_lossy(token.inside());
    if token.kind == Kind::QuotedName { name.replace("``", "`") } else { name.into_owned() }
}

/// Copy it to look ahead.
#[derive(Clone)]
pub(super) struct Lexer<'a> {
    sql: Sql<'a>,
    position: usize,
    /// Within `/*! */`, whose content is code.
    is_in_hint: bool,
}

impl<'a> Lexer<'a> {
    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if `wanted` says so.
    pub fn next_if(&mut self, wanted: impl FnOnce(&Token) -> bool) -> Option<Token<'a>> {
        let mut ahead = self.clone();
        let token = ahead.next().filter(wanted)?;
        *self = ahead;
        Some(token)
    }

    pub fn skip_any(&mut self, keywords: &[&str]) {
        while self.next_if(|token| token.is_any(keywords)).is_some() {}
    }

    /// The text from `first` to the end of its statement.
    pub fn statement_from(&self, first: Token) -> &'a [u8] {
        let last = self.clone().take_while(|token| !token.is_symbol(b';')).last().unwrap_or(first);
        &self.sql.text[first.start..last.start + last.text.len()]
    }

    fn quoted_bytes(&self, text: &[u8]) -> usize {
        let (quote, mut at) = (text[0], 1);
        while let Some(&byte) = text.get(at) {
            let is_escape = byte == b'\\' && quote != b'`' && self.sql.backslash_escapes;
            if byte == quote && text.get(at + 1) != Some(&quote) {
                return at + 1;
            }
            at += if is_escape || byte == quote { 2 } else { 1 };
        }
        text.len()
    }

    /// The kind and length of what comes first in `rest`. Blanks and comments have no kind.
    fn measure(&mut self, rest: &[u8]) -> (Option<Kind>, usize) {
        let run = |from: usize, is_part: fn(u8) -> bool| {
            from + rest[from..].iter().take_while(|&&byte| is_part(byte)).count()
        };
        match rest {
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] => {
                (None, run(1, |it| it != b'\n'))
            }
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => {
                self.is_in_hint = true;
                (None, run(3 + usize::from(rest[2] == b'M'), |it| it.is_ascii_digit()))
            }
            [b'/', b'*', body @ ..] => {
                (None, body.windows(2).position(|it| it == b"*/").map_or(rest.len(), |at| at + 4))
            }
            [b'*', b'/', ..] if self.is_in_hint => {
                self.is_in_hint = false;
                (None, 2)
            }
            [..=b' ', ..] => (None, 1),
            [b'`', ..] => (Some(Kind::QuotedName), self.quoted_bytes(rest)),
            [b'\'' | b'"', ..] => (Some(Kind::String), self.quoted_bytes(rest)),
            [b'@', b'`' | b'\'' | b'"', ..] => {
                (Some(Kind::Parameter), 1 + self.quoted_bytes(&rest[1..]))
            }
            [b'@', ..] => {
                let signs = 1 + usize::from(rest.starts_with(b"@@"));
                (Some(Kind::Parameter), run(signs, |it| is_word_byte(it) || it == b'.'))
            }
            _ if is_word_byte(rest[0]) => {
                let length = run(1, is_word_byte);
                let is_number =
                    rest.starts_with(b"0x") || run(0, |it| it.is_ascii_digit()) == length;
                (Some(if is_number { Kind::Number } else { Kind::Word }), length)
            }
            _ => (Some(Kind::Symbol(rest[0])), 1),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let start = self.position;
            let rest = self.sql.text.get(start..).filter(|rest| !rest.is_empty())?;
            let (kind, length) = self.measure(rest);
            self.position += length;
            if let Some(kind) = kind {
                return Some(Token { kind, text: &rest[..length], start });
            }
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
