//! The relations that SQL names, which decide where it runs.

mod walk;

use std::sync::Arc;

use self::walk::Walk;
use super::Routine;
use super::lexer::{Kind, Sql, Token};

/// Bounds the memory for one statement to 32 MB.
const MAX_TOKENS: usize = 1 << 20;

/// Where SQL runs if it names no table. Of several statements, the greatest decides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affinity {
    /// Anywhere, and it leaves nothing behind.
    #[default]
    Anywhere,
    /// Anywhere, and running it again elsewhere has the same effect: `BEGIN`, `SET`.
    Repeatable,
    /// Where the last statement ran: `FETCH`, `lastval()`.
    Stay,
    /// With the rest, unless its transaction is elsewhere already.
    Rest,
}

/// The `search_path` that an unqualified name is looked up in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Path {
    #[default]
    Session,
    /// Set earlier in the same text.
    Given(Arc<[String]>),
    /// Changed earlier in the same text, to something that only the server will know.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub schema: Option<String>,
    pub name: String,
    pub path: Path,
}

impl Reference {
    /// Every database has the catalogs.
    pub fn is_catalog(&self) -> bool {
        match self.schema.as_deref() {
            Some(schema) => matches!(schema, "pg_catalog" | "information_schema"),
            None => self.name.starts_with("pg_"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Relations {
    pub references: Vec<Reference>,
    /// The parameters that hold a relation's name, as in `nextval($1)`.
    pub name_parameters: Vec<usize>,
    /// The names of the routines that it may call, in whichever schema.
    pub calls: Vec<String>,
    pub affinity: Affinity,
    /// Advisory locks exclude each other only within one database.
    pub takes_advisory_lock: bool,
    /// It spells a name with Unicode escapes, computes a sequence's name, or is too long to read.
    pub is_opaque: bool,
}

impl Relations {
    pub fn of(sql: Sql) -> Self {
        let mut relations = Self::default();
        let (mut path, mut tokens) = (Path::Session, sql.tokens().peekable());
        while tokens.peek().is_some() {
            let statement = without_rows(tokens.by_ref().take_while(|it| !it.is_symbol(b';')));
            if statement.len() == MAX_TOKENS {
                return Self { is_opaque: true, ..relations };
            }
            let Some(first) = statement.first() else { continue };
            Walk::new(&statement, &path, false, &mut relations).run();
            if first.is("do") {
                for body in statement.iter().filter(|token| token.kind == Kind::String) {
                    relations.block(sql.within(&body.value()), &path);
                }
            }
            relations.affinity = relations.affinity.max(affinity(&statement));
            path = path_after(&statement).unwrap_or(path);
        }
        relations
    }

    /// With the relations that the parameters name. A null names none.
    pub fn bound<'v>(&self, value: impl Fn(usize) -> Option<&'v [u8]>) -> Self {
        let mut bound = Self { name_parameters: Vec::new(), ..self.clone() };
        for bytes in self.name_parameters.iter().filter_map(|&index| value(index)) {
            let mut names = name_list(&String::from_utf8_lossy(bytes));
            // An OID, in text or in binary, means a different relation on each server.
            match names.pop().filter(|_| !bytes.contains(&0)) {
                Some(name) => bound.references.push(Reference {
                    schema: names.pop(),
                    name,
                    path: Path::Session,
                }),
                None => bound.is_opaque = true,
            }
        }
        bound
    }

    pub fn add_routine(&mut self, routine: &Routine) {
        self.block(routine.body(), &routine.path);
    }

    fn block(&mut self, code: Sql, path: &Path) {
        let tokens: Vec<_> = code.tokens().collect();
        for statement in tokens.split(|token| token.is_symbol(b';')) {
            Walk::new(statement, path, true, self).run();
        }
    }
}

/// Leaves out the rows of a `VALUES` list, after the first, that can name no relation.
fn without_rows<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Vec<Token<'a>> {
    let (mut kept, mut row_start) = (Vec::<Token>::new(), None);
    for token in tokens {
        match token.kind {
            Kind::Symbol(b')') if let Some(start) = row_start.take() => {
                kept.truncate(start);
                continue;
            }
            Kind::Symbol(b'(') => {
                let follows_row =
                    matches!(kept[..], [.., a, b] if a.is_symbol(b')') && b.is_symbol(b','));
                row_start = follows_row.then(|| kept.len() - 1);
            }
            Kind::Word if !token.is_any(&["select", "table", "join", "regclass"]) => {}
            Kind::Word | Kind::QuotedName => row_start = None,
            _ => {}
        }
        kept.push(token);
        if kept.len() == MAX_TOKENS {
            break;
        }
    }
    kept
}

/// The names in a text such as `a, "B"` or `a."B"`.
pub fn name_list(text: &str) -> Vec<String> {
    let sql = Sql { text: text.as_bytes(), backslash_escapes: false };
    sql.tokens().filter(Token::is_name).map(|token| token.value()).collect()
}

fn affinity(statement: &[Token]) -> Affinity {
    let of_call = |name: &Token| match name.folded().get() {
        b"set_config" => Affinity::Repeatable,
        b"lastval" => Affinity::Stay,
        b"select" | b"current_setting" | b"now" | b"version" | b"coalesce" | b"cast" => {
            Affinity::Anywhere
        }
        _ => Affinity::Rest,
    };
    match statement[0].folded().get() {
        b"commit" | b"rollback" if statement.get(1).is_some_and(|it| it.is("prepared")) => {
            Affinity::Rest
        }
        b"begin" | b"start" | b"commit" | b"end" | b"rollback" | b"abort" | b"savepoint"
        | b"release" | b"set" | b"reset" => Affinity::Repeatable,
        b"show" | b"deallocate" => Affinity::Anywhere,
        b"fetch" | b"move" | b"close" => Affinity::Stay,
        b"select" if !statement.iter().any(|token| token.is("from")) => {
            let calls = statement.windows(2).filter(|it| it[0].is_name() && it[1].is_symbol(b'('));
            calls.map(|call| of_call(&call[0])).max().unwrap_or_default()
        }
        _ => Affinity::Rest,
    }
}

/// `None` if the statement leaves `search_path` alone.
fn path_after(statement: &[Token]) -> Option<Path> {
    let names_path = |token: &Token| token.inside().eq_ignore_ascii_case(b"search_path");
    if statement[0].is("set") {
        let name = statement.iter().take(3).position(|it| names_path(it) || it.is("schema"))?;
        let values = statement[name + 1..].iter();
        let values = values.filter(|it| !it.is("to") && !matches!(it.kind, Kind::Symbol(_)));
        return Some(match values.clone().any(|token| token.is("default")) {
            true => Path::Unknown,
            false => Path::Given(values.map(Token::value).collect()),
        });
    }
    let resets = statement[0].is_any(&["reset", "discard"])
        && statement.get(1).is_some_and(|token| token.is("all") || names_path(token));
    let calls = statement.windows(3).any(|call| call[0].is("set_config") && names_path(&call[2]));
    (resets || calls).then_some(Path::Unknown)
}
