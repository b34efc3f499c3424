//! Finds the values in a catalog query that are OIDs of types.
//!
//! A number alone does not tell: a table on one server can have the OID of a type on another. So
//! it is judged by what it is compared with or cast to.

use std::ops::Range;

use super::lexer::{Kind, Sql, Token};

const TYPE_CATALOGS: [&str; 3] = ["pg_type", "pg_enum", "pg_range"];
const TYPE_COLUMNS: [&str; 10] = [
    "atttypid",
    "enumtypid",
    "prorettype",
    "reltype",
    "rngmultitypid",
    "rngsubtype",
    "rngtypid",
    "typarray",
    "typbasetype",
    "typelem",
];

/// Whether a result column of this name holds type OIDs even if it was cast to an integer.
pub fn names_type_column(name: &[u8]) -> bool {
    name.ends_with(b"oid") || TYPE_COLUMNS.iter().any(|column| column.as_bytes() == name)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct TypeArguments {
    pub parameters: Vec<usize>,
    /// Where the numbers and the contents of strings stand.
    pub literals: Vec<Range<usize>>,
}

impl TypeArguments {
    pub fn of(sql: Sql) -> Self {
        let tokens: Vec<_> = sql.tokens().collect();
        let (types, others) = catalog_aliases(&tokens);
        let mut arguments = Self::default();
        // Whether the last column or function named takes type OIDs.
        let mut about_types = false;
        for (index, token) in tokens.iter().enumerate() {
            let before = |distance: usize| index.checked_sub(distance).map(|at| &tokens[at]);
            match token.kind {
                Kind::Word | Kind::QuotedName => {
                    let qualifier =
                        before(2).filter(|_| before(1).is_some_and(|it| it.is_symbol(b'.')));
                    let is_cast = before(if qualifier.is_some() { 3 } else { 1 })
                        .is_some_and(|it| it.is_symbol(b':'));
                    if is_cast
                        || token.is_any(&["any", "in", "array", "cast", "operator", "pg_catalog"])
                    {
                        continue;
                    }
                    about_types = match (token.value().as_str(), qualifier.map(Token::value)) {
                        ("oid", Some(alias)) if others.contains(&alias) => types.contains(&alias),
                        ("oid", _) => !types.is_empty(),
                        (name, _) => name == "format_type" || TYPE_COLUMNS.contains(&name),
                    };
                }
                Kind::Parameter | Kind::Number | Kind::String => {
                    let cast_to = |name| casts(&tokens[index + 1..]).any(|it| it.is(name));
                    if !(about_types || cast_to("regtype") || cast_to("oid") && others.is_empty()) {
                        continue;
                    }
                    let quote = (token.text.len() - token.inside().len()).div_ceil(2);
                    let start = token.start + quote;
                    match token.parameter_index() {
                        Some(index) if arguments.parameters.contains(&index) => {}
                        Some(index) => arguments.parameters.push(index),
                        None if token.inside().is_empty() => {}
                        None => arguments.literals.push(start..start + token.inside().len()),
                    }
                }
                Kind::Symbol(_) => {}
            }
        }
        arguments
    }
}

/// The names that the catalogs of types go by, and those of all other catalogs.
fn catalog_aliases(tokens: &[Token]) -> (Vec<String>, Vec<String>) {
    let (mut types, mut others) = (Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        let name = token.folded();
        if name.get().starts_with(b"pg_") && name.get() != b"pg_catalog" {
            let name = token.value();
            let names =
                if TYPE_CATALOGS.contains(&name.as_str()) { &mut types } else { &mut others };
            let alias = tokens[index + 1..].iter().find(|token| !token.is("as"));
            names.extend(alias.filter(|alias| alias.is_name()).map(Token::value));
            names.push(name);
        }
    }
    (types, others)
}

/// The tokens of the `::` casts that `tokens` start with.
fn casts<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = &'a Token<'a>> {
    let mut after_separator = false;
    tokens.iter().take_while(move |token| {
        let is_separator = token.is_symbol(b':') || token.is_symbol(b'.');
        let belongs = is_separator || after_separator && token.is_name();
        after_separator = is_separator;
        belongs
    })
}
