//! Findings, worded alike.

use segue_core::design::Shortfall;
use segue_core::findings::some_of;
use segue_core::{Engine, Error, Finding, Kind, Severity, TableName};

use crate::pair::Pair;

pub struct Report {
    pub findings: Vec<Finding>,
    /// Of the source and the target.
    pub engines: [Engine; 2],
}

impl Report {
    pub fn block(&mut self, id: String, message: String, remedy: impl Into<String>) {
        self.findings.push(Finding::new(Severity::Blocker, id, message, remedy));
    }

    pub fn warn(&mut self, id: impl Into<String>, message: String, remedy: impl Into<String>) {
        self.findings.push(Finding::new(Severity::Warning, id, message, remedy));
    }

    pub fn mistake(&mut self, error: Error) {
        let remedy = error.hint.unwrap_or_else(|| "correct the spec".to_owned());
        self.block("spec".to_owned(), error.message, remedy);
    }

    /// `object` will not be on the target.
    pub fn lose(&mut self, object: &str, why: impl AsRef<str>) {
        self.findings.push(Finding::choice(
            format!("untranslated:{object}"),
            format!("{object} cannot be translated: {}", why.as_ref()),
            "drop it on the source",
            "go without it (--accept untranslated covers all)",
        ));
    }

    pub fn shortfall(&mut self, table: &TableName, shortfall: Shortfall) {
        match shortfall {
            Shortfall::Lost { object, why } => self.lose(&object, why),
            Shortfall::Narrowed { column, why } => self.warn(
                format!("narrowed:{table}.{column}"),
                format!("{table}.{column} {why}; a value that does not fit stops the move"),
                "for another type, give the column a `type:` in the spec",
            ),
        }
    }

    /// The columns whose values may be respelled where Segue cannot see it.
    pub fn respellings(&mut self, pair: &Pair) {
        let (table, crosses) = (&pair.from.name, self.engines[0] != self.engines[1]);
        for (from, to) in
            pair.columns().filter(|(from, to)| crosses || from.type_name != to.type_name)
        {
            let (column, chosen) = (&from.name, to.declared());
            if to.kind == Kind::Other && !matches!(from.kind, Kind::Time { .. }) {
                self.findings.push(Finding::choice(
                    format!("unchecked-type:{table}.{column}"),
                    format!("only the target knows {chosen}, and it may round values of {table}.{column}"),
                    "choose a type that Segue knows",
                    "let the target read them; in a move, verify names each that changes",
                ));
            }
            let keeps_scale = matches!(from.kind, Kind::Decimal(None) | Kind::Json { .. });
            if keeps_scale && crosses && self.engines[0] == Engine::Postgres {
                self.warn(
                    format!("scale:{table}.{column}"),
                    format!("numbers in {table}.{column} keep their value but not their trailing zeros, also on the way back"),
                    "to keep their spelling, select the column as text in the spec",
                );
            }
        }
    }

    /// What differs between any two engines, and which no statement can mend.
    pub fn differences(&mut self, pairs: &[Pair]) {
        let [source, target] = self.engines;
        let columns = pairs.iter().flat_map(|pair| pair.columns().map(move |both| (pair, both)));
        let loose =
            columns.filter(|(_, (from, to))| !from.equality.is_exact() && to.equality.is_exact());
        let loose: Vec<_> =
            loose.map(|(pair, (from, _))| format!("{}.{}", pair.from.name, from.name)).collect();
        let message = match loose.is_empty() {
            true => format!("text may sort in another order in {target} than in {source}"),
            false => format!(
                "the source's collation ignores case or trailing spaces in {}; {target} will \
                 compare them exactly, and may sort them in another order",
                some_of(&loose)
            ),
        };
        let remedy = "where the application depends on it, give the column a `type:` with a \
                      collation in the spec";
        self.warn("collation", message, remedy);
        if source != Engine::Sqlite && target != Engine::Sqlite {
            let message = "accounts and their privileges do not move between engines".to_owned();
            self.warn("accounts", message, "create the application's account on the target");
        }
    }
}
