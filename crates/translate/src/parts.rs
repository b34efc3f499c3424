//! The parts of a table that need no other: indexes, defaults, generated columns and checks.

use segue_core::design::{Check, Expr, Generated, Index, IndexPart};

use crate::Translator;
use crate::pair::Pair;
use crate::report::Report;
use crate::sql::{self, Use};

pub fn add_indexes(pair: &mut Pair, report: &mut Report) {
    for index in &pair.from.indexes {
        match pair.names(index.columns()) {
            Ok(names) => {
                let renamed = |(part, column)| IndexPart { column, ..IndexPart::clone(part) };
                let parts = index.parts.iter().zip(names).map(renamed).collect();
                pair.to.indexes.push(Index { parts, ..index.clone() });
            }
            Err(why) => report.lose(&pair.from.label("INDEX", &index.name), why),
        }
    }
}

/// Needs the target's types, since they decide what an expression means there.
pub fn add_expressions(translator: &Translator, pair: &mut Pair, report: &mut Report) {
    let mut columns = pair.to.columns.clone();
    for (from, to) in pair.read.iter().zip(&mut columns) {
        let mut translate = |what: &str, expression: &Expr, usage: Use| {
            let translated = sql::translate(translator, pair, expression, usage);
            translated.map_err(|why| report.lose(&pair.from.label(what, &from.name), why)).ok()
        };
        let Some(held) = pair.to.column(&to.name) else { continue };
        let usage = Use::Default(from, held);
        to.default = from.default.as_ref().and_then(|it| translate("DEFAULT", it, usage));
        to.default.take_if(|default| *default == Expr::Null);
        to.on_update = from.on_update.as_ref().and_then(|it| translate("ON UPDATE OF", it, usage));
        to.generated = from.generated.as_ref().and_then(|generated| {
            let usage = Use::Generated(from, held);
            let expression = translate("GENERATION OF", &generated.expression, usage)?;
            Some(Generated { expression, stored: generated.stored })
        });
    }
    pair.to.columns = columns;
    for Check { name, condition } in &pair.from.checks {
        match sql::translate(translator, pair, condition, Use::Check) {
            Ok(condition) => pair.to.checks.push(Check { name: name.clone(), condition }),
            Err(why) => report.lose(&pair.from.label("CHECK", name), why),
        }
    }
}
