//! The names that a definition uses. Servers record few dependencies, so the text is searched.

use std::collections::BTreeSet;

use segue_mysqlclient::quote_ident;

use super::edit::{Edit, edited, tokens};
use crate::lexer::Token;

/// What the name of a table or a procedure follows.
const INTRODUCERS: [&str; 10] = [
    "from",
    "join",
    "straight_join",
    "into",
    "update",
    "table",
    "call",
    "insert",
    "replace",
    "references",
];

/// The names that stand where a table, a view or a routine can, in lower case.
pub fn mentioned(sql: &str, sql_mode: &str, database: &str) -> BTreeSet<String> {
    let tokens = tokens(sql, sql_mode);
    let mut names = BTreeSet::new();
    // For each open parenthesis, whether it is in a list of tables.
    let mut in_list = vec![false];
    let mut expected = false;
    for (place, token) in tokens.iter().enumerate() {
        let is_any = |words: &[&str]| words.iter().any(|word| token.is(word));
        let next_is = |symbol| tokens.get(place + 1).is_some_and(|next| next.is(symbol));
        let listing = in_list.last_mut().expect("the outermost stays");
        if is_any(&INTRODUCERS) {
            *listing |= is_any(&["from", "update", "join"]);
            expected = true;
        } else if is_any(&["select", "where", "set", "group", "order", "having", "limit", ";"]) {
            (*listing, expected) = (false, false);
        } else if token.is(",") {
            expected = *listing;
        } else if token.is("(") {
            in_list.push(expected);
        } else if token.is(")") {
            in_list.truncate(in_list.len().max(2) - 1);
            expected = false;
        } else if next_is(".") {
            expected &= token.name().is_some_and(|name| name == database);
        } else if !is_any(&[".", "ignore", "low_priority", "high_priority"]) {
            let is_object = expected || next_is("(");
            names.extend(token.name().filter(|_| is_object).map(|name| name.to_lowercase()));
            expected = false;
        }
    }
    names
}

/// A database that gets another name.
pub struct Renaming<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// Its tables, views and routines, in lower case.
    pub objects: &'a BTreeSet<String>,
}

impl Renaming<'_> {
    /// Makes each `from.object` lead to the new database.
    pub fn apply(&self, sql: &str, sql_mode: &str) -> String {
        let tokens = tokens(sql, sql_mode);
        let places = (0..tokens.len()).filter(|&place| self.qualifies(&tokens, place));
        let edits = places.map(|place| Edit::replace(&tokens[place], quote_ident(self.to)));
        if self.from == self.to { sql.to_owned() } else { edited(sql, edits.collect()) }
    }

    /// Whether a string, which may become dynamic SQL, names an object with the old database.
    pub fn misses(&self, sql: &str, sql_mode: &str) -> bool {
        let strings =
            tokens(sql, sql_mode).into_iter().filter(|token| token.text.starts_with(['\'', '"']));
        let mut contents = strings.filter_map(|token| token.text.get(1..token.text.len() - 1));
        contents.any(|content| self.apply(content, sql_mode) != content)
    }

    fn qualifies(&self, tokens: &[Token<'_>], place: usize) -> bool {
        let is = |at: usize, symbol| tokens.get(at).is_some_and(|token| token.is(symbol));
        let name = |at: usize| tokens.get(at).and_then(Token::name);
        let before = |word| place > 0 && is(place - 1, word);
        if !is(place + 1, ".") || before(".") || name(place).is_none_or(|it| it != self.from) {
            return false;
        }
        // `shop.id` may be a column, of a table or an alias that is named like the database.
        let could_be_table = self.objects.contains(&self.from.to_lowercase());
        let is_object = name(place + 2).is_some_and(|it| self.objects.contains(&it.to_lowercase()));
        is(place + 3, ".")
            || is(place + 3, "(")
            || INTRODUCERS.into_iter().any(before)
            || (is_object && !could_be_table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_tables_and_functions_but_not_columns_or_other_databases() {
        let sql = "select a, f(b) AS c from ((shop.t x join `U` on((x.d = e))), v) \
                   join other.w where g in (select h, i from j) order by k, l";
        let found = mentioned(sql, "", "shop");
        let known = "a b c d e f g h i j k l t u v w x".split(' ');
        let found: Vec<_> = known.filter(|name| found.contains(*name)).collect();
        assert_eq!(found, ["f", "j", "t", "u", "v"]);
    }

    #[test]
    fn renames_the_database_but_not_a_table_of_its_name() {
        let objects = ["shop", "owner"].map(str::to_owned).into();
        let renaming = Renaming { from: "shop", to: "new", objects: &objects };
        let sql = "select shop.owner, `shop`.shop.id, 'shop.com' from shop.shop -- shop.owner.x";
        let renamed =
            "select shop.owner, `new`.shop.id, 'shop.com' from `new`.shop -- shop.owner.x";
        assert_eq!(renaming.apply(sql, ""), renamed);
        assert!(!renaming.misses(sql, ""));
        assert!(renaming.misses("prepare s from 'delete from shop.owner'", ""));
    }
}
