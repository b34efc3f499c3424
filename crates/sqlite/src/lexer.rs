//! Finds in stored definitions what no pragma reports: collations and expressions.

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    /// How many parentheses are open around it. A parenthesis lies outside its own pair.
    pub depth: i32,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// The name that it spells, without quotes.
    pub fn name(&self) -> String {
        let inner = || self.text.get(1..self.text.len() - 1).unwrap_or_default();
        match self.text.chars().next() {
            Some('[') => inner().to_owned(),
            Some('"' | '\'' | '`') => inner().replace(&self.text[..1].repeat(2), &self.text[..1]),
            _ => self.text.to_owned(),
        }
    }
}

/// All but spaces and comments.
pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let through = |from: usize, end: &str| {
            rest[from..].find(end).map_or(rest.len(), |place| from + place + end.len())
        };
        let (length, counts) = match first {
            '-' if rest.starts_with("--") => (through(2, "\n"), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '[' => (through(1, "]"), true),
            '"' | '\'' | '`' => {
                let mut length = through(1, &rest[..1]);
                while rest[length..].starts_with(first) {
                    length = through(length + 1, &rest[..1]);
                }
                (length, true)
            }
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (1, !first.is_ascii_whitespace()),
        };
        depth -= i32::from(first == ')');
        found.extend(counts.then(|| Token { text: &rest[..length], start, depth }));
        depth += i32::from(first == '(');
        start += length;
    }
    found
}

/// The part of `sql` from the first to the last of `tokens`.
pub fn span<'a>(sql: &'a str, tokens: &[Token<'_>]) -> &'a str {
    let ends = tokens.first().zip(tokens.last());
    ends.map_or("", |(first, last)| &sql[first.start..last.start + last.text.len()])
}

/// The items of the first list in parentheses, and what follows it.
pub fn list<'t, 'a>(tokens: &'t [Token<'a>]) -> (Vec<&'t [Token<'a>]>, &'t [Token<'a>]) {
    let Some(open) = tokens.iter().position(|token| token.is("(")) else { return (vec![], &[]) };
    let (depth, after) = (tokens[open].depth, &tokens[open + 1..]);
    let (inner, rest) = after.split_at(after.iter().take_while(|t| t.depth > depth).count());
    let items = inner.split(|token| token.is(",") && token.depth == depth + 1);
    (items.collect(), rest.get(1..).unwrap_or_default())
}

/// What follows the last `word` that is as deep as the first of `tokens`.
pub fn after<'t, 'a>(tokens: &'t [Token<'a>], word: &str) -> Option<&'t [Token<'a>]> {
    let place =
        tokens.iter().rposition(|token| token.depth == tokens[0].depth && token.is(word))?;
    Some(&tokens[place + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_what_they_hold() {
        let sql =
            "CREATE INDEX \"a(\"\"\" ON [t,(] (f(é, ')''') /* , */ DESC, -- )\n b) WHERE (c) -- x";
        let tokens = tokens(sql);
        assert_eq!([tokens[2].name(), tokens[4].name()], ["a(\"", "t,("]);
        let (items, rest) = list(&tokens);
        let items: Vec<_> = items.iter().map(|item| span(sql, item)).collect();
        assert_eq!(items, ["f(é, ')''') /* , */ DESC", "b"]);
        assert_eq!(span(sql, after(rest, "where").unwrap()), "(c)");
    }
}
