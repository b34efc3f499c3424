//! Splits SQL into tokens where the server would, without allocating.

/// The server cuts longer names.
const MAX_NAME_BYTES: usize = 63;

#[derive(Debug, Clone, Copy)]
pub struct Sql<'a> {
    pub text: &'a [u8],
    /// `standard_conforming_strings` is off.
    pub backslash_escapes: bool,
}

impl<'a> Sql<'a> {
    pub(super) fn tokens(self) -> Lexer<'a> {
        Lexer { sql: self, position: 0 }
    }

    /// The code inside a string, such as the body of a `DO`.
    pub(super) fn within<'b>(self, text: &'b str) -> Sql<'b> {
        Sql { text: text.as_bytes(), backslash_escapes: self.backslash_escapes }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    String,
    Number,
    Parameter,
    Symbol(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    pub start: usize,
}

/// A short name in lower case, for matching on.
pub struct Folded {
    bytes: [u8; 32],
    length: usize,
}

impl Folded {
    pub fn get(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        self.kind == Kind::Word && self.text.eq_ignore_ascii_case(keyword.as_bytes())
    }

    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    pub fn is_symbol(&self, symbol: u8) -> bool {
        self.kind == Kind::Symbol(symbol)
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::QuotedName)
    }

    /// Empty unless this is a short name.
    pub fn folded(&self) -> Folded {
        let mut folded = Folded { bytes: [0; 32], length: 0 };
        let text = match self.kind {
            Kind::Word => self.text,
            Kind::QuotedName => self.inside(),
            _ => return folded,
        };
        if let Some(bytes) = folded.bytes.get_mut(..text.len()) {
            bytes.iter_mut().zip(text).for_each(|(to, from)| *to = from.to_ascii_lowercase());
            folded.length = text.len();
        }
        folded
    }

    /// A name as the catalog spells it, or a string's content. Backslashes are left as they are.
    pub fn value(&self) -> String {
        let inside = String::from_utf8_lossy(self.inside());
        let mut name = match self.kind {
            Kind::QuotedName => inside.replace("\"\"", "\""),
            Kind::String if self.text[0] == b'$' => return inside.into_owned(),
            Kind::String => return inside.replace("''", "'"),
            _ => inside.to_ascii_lowercase(),
        };
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name
    }

    /// A parameter's position, counted from 0.
    pub fn parameter_index(&self) -> Option<usize> {
        let digits = self.text.strip_prefix(b"$").filter(|_| self.kind == Kind::Parameter)?;
        str::from_utf8(digits).ok()?.parse::<usize>().ok()?.checked_sub(1)
    }

    /// The text between the quotes.
    pub fn inside(&self) -> &[u8] {
        let (opening, closing) = match (self.kind, self.text) {
            (Kind::String, [b'$', rest @ ..]) => {
                let tag = rest.iter().position(|&byte| byte == b'$').unwrap_or(0) + 2;
                (tag, tag)
            }
            (Kind::String, [b'e' | b'E', ..]) => (2, 1),
            (Kind::String | Kind::QuotedName, _) => (1, 1),
            _ => (0, 0),
        };
        self.text.get(opening..self.text.len().saturating_sub(closing)).unwrap_or_default()
    }
}

/// Copy it to look ahead.
#[derive(Clone)]
pub struct Lexer<'a> {
    sql: Sql<'a>,
    position: usize,
}

impl<'a> Lexer<'a> {
    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    pub fn next_if(&mut self, wanted: impl FnOnce(&Token) -> bool) -> Option<Token<'a>> {
        self.peek().filter(|token| wanted(token)).and_then(|_| self.next())
    }

    fn byte(&self, offset: usize) -> Option<u8> {
        self.sql.text.get(self.position + offset).copied()
    }

    fn rest(&self) -> &'a [u8] {
        &self.sql.text[self.position..]
    }

    fn advance(&mut self, count: usize) {
        self.position = (self.position + count).min(self.sql.text.len());
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.rest() {
                [b' ' | b'\t'..=b'\r', ..] => self.position += 1,
                [b'-', b'-', ..] => self.skip_while(|byte| !matches!(byte, b'\n' | b'\r')),
                [b'/', b'*', ..] => self.skip_comment(),
                _ => return,
            }
        }
    }

    fn skip_comment(&mut self) {
        let mut depth = 0usize;
        loop {
            match self.rest() {
                [b'/', b'*', ..] => (depth, self.position) = (depth + 1, self.position + 2),
                [b'*', b'/', ..] => (depth, self.position) = (depth - 1, self.position + 2),
                [_, ..] => self.position += 1,
                [] => return,
            }
            if depth == 0 {
                return;
            }
        }
    }

    fn skip_quoted(&mut self, quote: u8, escapes: bool) {
        self.position += 1;
        loop {
            self.skip_while(|byte| byte != quote && !(escapes && byte == b'\\'));
            if self.byte(0) == Some(b'\\') || self.byte(1) == Some(quote) {
                self.advance(2);
                continue;
            }
            self.advance(1);
            // A string that goes on in the next line keeps its kind of escapes.
            let mut ahead = self.clone();
            ahead.skip_blanks();
            let gap = &self.sql.text[self.position..ahead.position];
            if !(escapes && ahead.byte(0) == Some(quote) && gap.contains(&b'\n')) {
                return;
            }
            self.position = ahead.position + 1;
        }
    }

    fn dollar(&mut self) -> Kind {
        let rest = self.rest();
        self.position += 1;
        if self.byte(0).is_some_and(|byte| byte.is_ascii_digit()) {
            self.skip_while(|byte| byte.is_ascii_digit());
            return Kind::Parameter;
        }
        let tag_bytes = rest[1..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        let Some(tag) = rest.get(..tag_bytes + 2).filter(|tag| tag.ends_with(b"$")) else {
            return Kind::Symbol(b'$');
        };
        let body = &rest[tag.len()..];
        let end = (0..body.len()).find(|&at| body[at] == b'$' && body[at..].starts_with(tag));
        self.advance(end.unwrap_or(body.len()) + 2 * tag.len() - 1);
        Kind::String
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let start = self.position;
        let kind = match self.byte(0)? {
            b'\'' => {
                self.skip_quoted(b'\'', self.sql.backslash_escapes);
                Kind::String
            }
            b'e' | b'E' if self.byte(1) == Some(b'\'') => {
                self.position += 1;
                self.skip_quoted(b'\'', true);
                Kind::String
            }
            b'"' => {
                self.skip_quoted(b'"', false);
                Kind::QuotedName
            }
            b'$' => self.dollar(),
            b'0'..=b'9' => {
                if matches!(self.rest(), [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]) {
                    self.skip_while(is_name_byte);
                }
                self.skip_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'_'));
                Kind::Number
            }
            byte if is_name_byte(byte) => {
                self.skip_while(|byte| is_name_byte(byte) || byte == b'$');
                Kind::Word
            }
            byte => {
                self.position += 1;
                Kind::Symbol(byte)
            }
        };
        Some(Token { kind, text: &self.sql.text[start..self.position], start })
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}
