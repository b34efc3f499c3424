//! Within one engine an expression stays as it is, but for the names of its columns.

use segue_core::Engine;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Translated, dialect};
use crate::pair::Pair;

pub fn rename(engine: Engine, pair: &Pair, sql: &str) -> Translated<String> {
    let tokens = Tokenizer::new(dialect(engine), sql).with_unescape(false).tokenize();
    let tokens = tokens.map_err(|_| "Segue cannot parse it")?;
    let mark = if engine == Engine::MySql { "`" } else { "\"" };
    let (mut renamed, mut is_changed) = (String::new(), false);
    for (place, token) in tokens.iter().enumerate() {
        let is_call = tokens.get(place + 1) == Some(&Token::LParen);
        let is_type = place > 0 && tokens[place - 1] == Token::DoubleColon;
        let column = match token {
            Token::Word(word) if !is_call && !is_type => {
                let name = word.value.replace(&mark.repeat(2), mark);
                let folds = engine != Engine::Postgres;
                let mut columns = pair.from.columns.iter().map(|column| &column.name);
                columns.find(|it| **it == name || (folds && it.eq_ignore_ascii_case(&name)))
            }
            _ => None,
        };
        match column
            .map(|column| Ok::<_, String>((column, pair.names([column])?.remove(0))))
            .transpose()?
        {
            Some((old, new)) if *old != new => {
                renamed += &format!("{mark}{}{mark}", new.replace(mark, &mark.repeat(2)));
                is_changed = true;
            }
            _ => renamed += &token.to_string(),
        }
    }
    Ok(if is_changed { renamed } else { sql.to_owned() })
}
