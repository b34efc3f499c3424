//! A statement's shape, fit to be shown: it has no literals and no comments.

use super::lexer::{Kind, Sql, Token};

const MAX_BYTES: usize = 400;

pub fn mask(sql: Sql) -> String {
    mask_tokens(sql.tokens())
}

pub(super) fn mask_tokens<'a>(tokens: impl Iterator<Item = Token<'a>>) -> String {
    let (mut masked, mut end) = (String::new(), 0);
    for token in tokens {
        if token.start > end && !masked.is_empty() {
            masked.push(' ');
        }
        end = token.start + token.text.len();
        if !matches!(token.kind, Kind::String | Kind::Number) {
            masked.push_str(&String::from_utf8_lossy(token.text));
        } else if let Some(list) = masked.strip_suffix("?, ").or(masked.strip_suffix("?,")) {
            // Lists of any length have one shape.
            masked.truncate(list.len() + 1);
        } else {
            masked.push('?');
        }
        if masked.len() > MAX_BYTES {
            masked.truncate(masked.floor_char_boundary(MAX_BYTES));
            return masked + "...";
        }
    }
    masked
}
