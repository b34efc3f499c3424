//! Cuts a logged statement into words, without its comments.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Word<'a> {
    Bare(&'a [u8]),
    /// The quote, and what stands between.
    Quoted(u8, &'a [u8]),
    Sign(u8),
}

impl Word<'_> {
    /// Whether it is one of `keywords`, which spaces separate.
    pub fn is(self, keywords: &str) -> bool {
        let Self::Bare(word) = self else { return false };
        keywords.split(' ').any(|keyword| keyword.as_bytes().eq_ignore_ascii_case(word))
    }

    /// `None` also for a name in another encoding than UTF-8, which cannot be compared.
    pub fn name(self) -> Option<String> {
        match self {
            Self::Bare(word) => str::from_utf8(word).ok().map(str::to_owned),
            Self::Quoted(quote, text) => {
                let quote = char::from(quote).to_string();
                Some(str::from_utf8(text).ok()?.replace(&quote.repeat(2), &quote))
            }
            Self::Sign(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    pub fn new(sql: &'a [u8]) -> Self {
        Self(sql)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0.trim_ascii()
    }

    /// Passes over `phrase`, if all its words come next.
    pub fn take_all(&mut self, phrase: &str) -> bool {
        let mut ahead = self.clone();
        let found = phrase.split(' ').all(|keyword| ahead.next().is_some_and(|it| it.is(keyword)));
        if found {
            *self = ahead;
        }
        found
    }

    fn cut(&mut self, length: usize) -> &'a [u8] {
        let (front, rest) = self.0.split_at(length.min(self.0.len()));
        self.0 = rest;
        front
    }

    fn cut_while(&mut self, holds: impl Fn(u8) -> bool) -> &'a [u8] {
        self.cut(self.0.iter().take_while(|byte| holds(**byte)).count())
    }

    fn quoted(&mut self, quote: u8) -> Word<'a> {
        let mut end = 0;
        loop {
            end += match self.0.get(end..).unwrap_or_default() {
                [b'\\', ..] if quote != b'`' => 2,
                [first, second, ..] if [*first, *second] == [quote; 2] => 2,
                [first, ..] if *first != quote => 1,
                _ => break,
            };
        }
        let text = self.cut(end);
        self.cut(1);
        Word::Quoted(quote, text)
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    fn next(&mut self) -> Option<Word<'a>> {
        loop {
            self.cut_while(|byte| byte <= b' ');
            match *self.0 {
                [] => return None,
                // The server has executed what such a comment holds, or it would have spoilt the mark.
                [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => {
                    self.cut_while(|byte| byte != b'!');
                    self.cut_while(|byte| byte == b'!' || byte.is_ascii_digit())
                }
                [b'*', b'/', ..] => self.cut(2),
                [b'/', b'*', ..] => {
                    let end = self.0[2..].windows(2).position(|pair| pair == b"*/");
                    self.cut(end.map_or(usize::MAX, |end| end + 4))
                }
                [b'#', ..] | [b'-', b'-', ..=b' ', ..] => self.cut_while(|byte| byte != b'\n'),
                [quote @ (b'`' | b'"' | b'\''), ..] => {
                    self.cut(1);
                    return Some(self.quoted(quote));
                }
                [first, ..] if is_in_word(first) => {
                    return Some(Word::Bare(self.cut_while(is_in_word)));
                }
                [_, ..] => return Some(Word::Sign(self.cut(1)[0])),
            };
        }
    }
}
