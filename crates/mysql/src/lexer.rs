//! Just enough of MySQL's syntax to find keywords and the ends of statements.

/// A word, a quoted name or string, or any other single character.
#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        self.text.eq_ignore_ascii_case(keyword)
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// Skips comments, except those that the server runs.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    tokens_under(sql, "")
}

/// For a statement that was written under this `sql_mode`.
pub fn tokens_under<'a>(
    sql: &'a str,
    sql_mode: &str,
) -> impl Iterator<Item = Token<'a>> + Clone + use<'a> {
    let escapes = !sql_mode.contains("NO_BACKSLASH_ESCAPES");
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = &sql[at..];
            let first = rest.chars().next()?;
            let until = |end: &str| rest.find(end).map_or(rest.len(), |found| found + end.len());
            let is_word =
                |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
            let dashes = rest.strip_prefix("--");
            let (length, counts) = if first.is_ascii_whitespace() {
                (1, false)
            } else if first == '#' || dashes.is_some_and(|text| text.starts_with(|c| c <= ' ')) {
                (until("\n"), false)
            } else if rest.starts_with("/*!") || rest.starts_with("/*M!") {
                (until("!"), false)
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (comment.find("*/").map_or(rest.len(), |found| found + 4), false)
            } else if matches!(first, '\'' | '"' | '`') {
                (quoted_length(rest.as_bytes(), escapes), true)
            } else if is_word(first) {
                (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true)
            } else {
                (1, true)
            };
            at += length;
            if counts {
                return Some(Token { text: &rest[..length], start: at - length });
            }
        }
    })
}

fn quoted_length(text: &[u8], escapes: bool) -> usize {
    let (quote, mut at) = (text[0], 1);
    while let Some(&byte) = text.get(at) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return at + 1;
        }
        at += if byte == quote || (escapes && byte == b'\\' && quote != b'`') { 2 } else { 1 };
    }
    text.len()
}

/// Cuts `sql` after the first place where `keywords` follow each other.
pub fn split_after<'a>(sql: &'a str, keywords: &[&str]) -> Option<(&'a str, &'a str)> {
    let mut matched = 0;
    for token in tokens(sql) {
        matched =
            if token.is(keywords[matched]) { matched + 1 } else { token.is(keywords[0]).into() };
        if matched == keywords.len() {
            return Some(sql.split_at(token.end()));
        }
    }
    None
}

/// The statements of a script. A stored program holds semicolons of its own, so it takes the rest.
pub fn statements(mut script: &str) -> Vec<&str> {
    let mut statements = Vec::new();
    while let Some(first) = tokens(script).next() {
        let end = tokens(script).find(|token| token.is(";")).filter(|_| !defines_program(script));
        let (statement, rest) = script.split_at(end.map_or(script.len(), |end| end.start));
        statements.extend((!first.is(";")).then(|| statement.trim()));
        script = rest.get(1..).unwrap_or_default();
    }
    statements
}

fn defines_program(statement: &str) -> bool {
    const PROGRAMS: [&str; 5] = ["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"];
    const OTHERS: [&str; 7] = ["TABLE", "VIEW", "INDEX", "SEQUENCE", "DATABASE", "SCHEMA", ";"];
    let is_any = |token: &Token<'_>, words: &[&str]| words.iter().any(|word| token.is(word));
    let mut tokens = tokens(statement);
    tokens.next().is_some_and(|verb| is_any(&verb, &["CREATE", "ALTER"]))
        && (tokens.find(|token| is_any(token, &PROGRAMS) || is_any(token, &OTHERS)))
            .is_some_and(|kind| is_any(&kind, &PROGRAMS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_end_only_outside_quotes_comments_and_programs() {
        let program =
            "CREATE DEFINER=`a;`@`%` TRIGGER t BEFORE INSERT ON t FOR EACH ROW BEGIN DO 1; END";
        let table =
            "CREATE TABLE `trigger;` (a text COMMENT 'it''s; \\'é;') /* ; */ -- ;\n COMMENT ''";
        let script = format!("SET a = 1;; {table};\n{program}");
        assert_eq!(statements(&script), ["SET a = 1", table, program]);
    }

    #[test]
    fn keywords_are_not_found_in_names_or_strings() {
        let event = "CREATE EVENT `do` COMMENT 'do' /* do */ DO do 1";
        assert_eq!(split_after(event, &["DO"]).unwrap().1, " do 1");
        assert_eq!(split_after("for for each\nrow x", &["FOR", "EACH", "ROW"]).unwrap().1, " x");
    }
}
