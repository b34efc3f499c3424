//! The parts of a `CREATE FUNCTION` as the server prints it.

use super::Path;
use super::lexer::{Kind, Sql, Token};

pub struct Routine {
    body: String,
    pub(super) path: Path,
}

impl Routine {
    pub fn of(definition: Sql) -> Self {
        let tokens: Vec<_> = definition.tokens().collect();
        let is_body = |token: &Token| token.kind == Kind::String && token.text.starts_with(b"$");
        let Some(body) = tokens.iter().rposition(is_body) else {
            let standard = tokens.iter().find(|token| token.is_any(&["atomic", "return"]));
            let text = &definition.text[standard.map_or(0, |token| token.start)..];
            return Self { body: String::from_utf8_lossy(text).into(), path: Path::Session };
        };
        let mut clauses = tokens[..body].split(|token| token.is_any(&["set", "as"]));
        let path = clauses.find_map(|clause| match clause {
            [name, _to, schemas @ ..] if name.is("search_path") => {
                let schemas = schemas.iter().filter(|token| token.kind == Kind::String);
                Some(Path::Given(schemas.map(Token::value).collect()))
            }
            _ => None,
        });
        Self { body: tokens[body].value(), path: path.unwrap_or_default() }
    }

    pub(super) fn body(&self) -> Sql<'_> {
        Sql { text: self.body.as_bytes(), backslash_escapes: false }
    }
}
