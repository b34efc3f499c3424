//! Reads just enough of the user's SQL to cut a `select:` into columns, and to refuse what depends
//! on more than one row. The source's server does the rest.

use segue_core::{Engine, Error, Result};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// They read the clock or the session, and need no parentheses.
const VOLATILE_WORDS: [&str; 12] = [
    "current_catalog",
    "current_date",
    "current_role",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "session_user",
    "utc_date",
    "utc_timestamp",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Item {
    /// `*`: every column that no other item replaces.
    Rest,
    /// `column`, or `column AS name`.
    Column {
        column: Name,
        name: Option<String>,
    },
    Expression {
        sql: String,
        name: String,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub struct Name {
    pub text: String,
    pub is_quoted: bool,
}

pub fn items(select: &str, engine: Engine) -> Result<Vec<Item>> {
    let tokens = tokens(select, engine)?;
    let mut depth = 0;
    let is_separator = |token: &TokenWithSpan| {
        depth += nesting(&token.token);
        depth == 0 && token.token == Token::Comma
    };
    let items = tokens.split(is_separator).filter(|item| !item.is_empty());
    items.map(|item| read_item(select, item, engine)).collect()
}

pub fn check_filter(filter: &str, engine: Engine) -> Result<()> {
    tokens(filter, engine).map(drop)
}

fn read_item(select: &str, item: &[TokenWithSpan], engine: Engine) -> Result<Item> {
    let name = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.keyword != Keyword::NULL || word.quote_style.is_some() => {
            let is_quoted = word.quote_style.is_some();
            let folds = engine == Engine::Postgres && !is_quoted;
            let text = if folds { word.value.to_ascii_lowercase() } else { word.value.clone() };
            Some(Name { text, is_quoted })
        }
        _ => None,
    };
    let text = |tokens: &[TokenWithSpan]| {
        let (first, last) = (&tokens[0].span, &tokens[tokens.len() - 1].span);
        select[offset(select, first.start)..offset(select, last.end)].to_owned()
    };
    let (value, alias) = match item {
        [star] if star.token == Token::Mul => return Ok(Item::Rest),
        [value @ .., keyword, alias] if !value.is_empty() && is(&keyword.token, Keyword::AS) => {
            (value, name(alias).map(|alias| alias.text))
        }
        _ => (item, None),
    };
    match (value, alias) {
        ([only], alias) if let Some(column) = name(only) => {
            Ok(Item::Column { column, name: alias })
        }
        (_, Some(name)) => Ok(Item::Expression { sql: text(value), name }),
        (_, None) => Err(Error::usage(format!("'{}' has no name", text(item)))
            .hint("write each column as: name, or: expression AS name")),
    }
}

/// The tokens that are not blank, once they are known to be one closed piece about one row.
fn tokens(sql: &str, engine: Engine) -> Result<Vec<TokenWithSpan>> {
    let dialect: &dyn Dialect = match engine {
        Engine::Postgres | Engine::Mongo => &PostgreSqlDialect {},
        Engine::MySql => &MySqlDialect {},
        Engine::Sqlite => &SQLiteDialect {},
    };
    let mut tokens = Tokenizer::new(dialect, sql)
        .tokenize_with_location()
        .map_err(|error| Error::usage(format!("'{sql}' is not SQL: {error}")))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut depth = 0;
    for TokenWithSpan { token, .. } in &tokens {
        depth += nesting(token);
        let refusal = match token {
            _ if depth < 0 => break,
            Token::SemiColon => "a semicolon",
            Token::Word(word) if word.quote_style.is_some() => continue,
            Token::Word(_) if is(token, Keyword::SELECT) || is(token, Keyword::TABLE) => "a query",
            Token::Word(_) if is(token, Keyword::OVER) => "a window function",
            Token::Word(word) if word.value.starts_with('@') => "a variable",
            Token::Word(word) if VOLATILE_WORDS.contains(&&*word.value.to_ascii_lowercase()) => {
                "a value that changes by itself"
            }
            _ => continue,
        };
        return Err(Error::usage(format!("'{}' holds {refusal}: {token}", sql.trim()))
            .hint("write expressions that depend only on the columns of the row"));
    }
    if depth != 0 {
        return Err(Error::usage(format!("the parentheses in '{}' do not match", sql.trim())));
    }
    Ok(tokens)
}

fn is(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword && word.quote_style.is_none())
}

fn nesting(token: &Token) -> i32 {
    match token {
        Token::LParen | Token::LBracket => 1,
        Token::RParen | Token::RBracket => -1,
        _ => 0,
    }
}

fn offset(sql: &str, Location { line, column }: Location) -> usize {
    let start: usize = sql.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    let within = sql[start..].char_indices().nth(column as usize - 1);
    within.map_or(sql.len(), |(within, _)| start + within)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_cut_at_its_own_commas_and_keeps_its_spelling() {
        let select = "*, `a,b` AS c,\n concat('é,', \"x\", f(1,2)) /* , */ AS `d e`, -- ,\n";
        let column = Name { text: "a,b".into(), is_quoted: true };
        let sql = "concat('é,', \"x\", f(1,2))".into();
        assert_eq!(
            items(select, Engine::MySql).unwrap(),
            [
                Item::Rest,
                Item::Column { column, name: Some("c".into()) },
                Item::Expression { sql, name: "d e".into() }
            ]
        );
    }

    #[test]
    fn a_filter_cannot_reach_beyond_its_row_or_its_parentheses() {
        for filter in
            ["a IN (SELECT 1)", "true) OR (true", "a; DROP x", "d < CURRENT_DATE", "a = @v"]
        {
            assert!(check_filter(filter, Engine::MySql).is_err(), "{filter}");
        }
        assert!(check_filter("`select` = 'select;)'", Engine::MySql).is_ok());
    }
}
