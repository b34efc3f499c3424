//! Taking apart the definitions that engines keep only as text.

/// The outermost words, quoted texts, parenthesised groups and other characters of `sql`, without
/// its comments. With `backslashes`, those escape the next character of a string.
pub fn pieces(sql: &str, backslashes: bool) -> Vec<&str> {
    let (mut found, mut depth, mut start, mut place) = (Vec::new(), 0_usize, 0, 0);
    while let Some(first) = sql[place..].chars().next() {
        let rest = &sql[place..];
        let until = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
        let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
        let (length, counts) = match first {
            '-' if rest.starts_with("--") && !backslashes => (until("\n"), false),
            '/' if rest.starts_with("/*") => (until("*/"), false),
            '\'' | '"' | '`' => (quoted_length(rest, backslashes && first == '\''), true),
            '[' => (until("]"), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (1, !first.is_whitespace()),
        };
        start = if depth == 0 { place } else { start };
        depth = (depth + usize::from(first == '(')).saturating_sub(usize::from(first == ')'));
        place += length;
        if counts && depth == 0 {
            found.push(&sql[start..place]);
        }
    }
    found
}

/// What a piece has between its parentheses, if it is a group.
pub fn inside(piece: &str) -> Option<&str> {
    piece.strip_prefix('(')?.strip_suffix(')')
}

/// The text of `sql` from the first to the last of some of its `pieces`.
pub fn span<'a>(sql: &'a str, pieces: &[&str]) -> &'a str {
    let offset = |piece: &str| piece.as_ptr().addr() - sql.as_ptr().addr();
    let ends = pieces.first().zip(pieces.last());
    ends.map_or("", |(first, last)| &sql[offset(first)..offset(last) + last.len()])
}

fn quoted_length(text: &str, backslashes: bool) -> usize {
    let (bytes, mut place) = (text.as_bytes(), 1);
    while place < bytes.len() {
        let is_quote = bytes[place] == bytes[0];
        if is_quote && bytes.get(place + 1) != Some(&bytes[0]) {
            return place + 1;
        }
        place += if is_quote || (backslashes && bytes[place] == b'\\') { 2 } else { 1 };
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_what_is_in_them() {
        let sql = "é [a, b] -- no )\n CHECK (x IN (')''', /* ( */ 2)), \"q\"\"\"";
        let expected = ["é", "[a, b]", "CHECK", "(x IN (')''', /* ( */ 2))", ",", "\"q\"\"\""];
        assert_eq!(pieces(sql, false), expected);
        assert_eq!(pieces(r"'a\' b' `c\` d", true), [r"'a\' b'", r"`c\`", "d"]);
    }
}
