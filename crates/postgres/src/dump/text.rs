//! Just enough lexing for the SQL that `pg_dump` writes.

/// Splits at each `separator` that is outside quotes. Knows nothing of dollar quotes.
pub fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut open_quote = None;
    let separates = move |c: char| {
        match open_quote {
            None if c == '\'' || c == '"' => open_quote = Some(c),
            Some(quote) if c == quote => open_quote = None,
            _ => {}
        }
        c == separator && open_quote.is_none()
    };
    text.split(separates).map(str::trim).filter(|part| !part.is_empty())
}

/// Without their semicolons.
pub fn statements(sql: &str) -> impl Iterator<Item = &str> {
    split_unquoted(sql, ';')
}

/// Quoted names and strings stay whole.
pub fn words(statement: &str) -> Vec<&str> {
    split_unquoted(statement, ' ').collect()
}

pub fn unquote(name: &str) -> String {
    let inner = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| name.to_owned(), |inner| inner.replace("\"\"", "\""))
}

/// Whether a function's source has `name` as a whole word.
pub fn mentions(source: &str, name: &str) -> bool {
    let (source, name) = (source.to_lowercase(), name.to_lowercase().replace('"', "\"\""));
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    source.match_indices(&name).any(|(start, _)| {
        !source[..start].ends_with(in_word) && !source[start + name.len()..].starts_with(in_word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_inside_quotes_do_not_split() {
        let sql = "GRANT ALL ON \"a;'\"\" b\" TO x;\nCOMMENT 'it''s; \"';\n";
        let found: Vec<_> = statements(sql).collect();
        assert_eq!(found, ["GRANT ALL ON \"a;'\"\" b\" TO x", "COMMENT 'it''s; \"'"]);
        assert_eq!(unquote(words(found[0])[3]), "a;'\" b");
    }

    #[test]
    fn mentions_are_whole_words() {
        assert!(mentions("INSERT INTO shop.Audit(id)", "audit"));
        assert!(!mentions("INSERT INTO audit_log, my_audit", "audit"));
    }
}
