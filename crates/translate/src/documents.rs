//! What is particular to a move between documents and rows.

use segue_core::findings::{blocker, some_of};
use segue_core::{Engine, Finding, Job};

use crate::Translator;
use crate::pair::Pair;
use crate::report::Report;

/// Rows become documents only on the way back to where they came from.
pub fn refuse_rows(translator: &Translator) -> Option<Finding> {
    let source = translator.source.engine();
    (translator.target.engine() == Engine::Mongo && source != Engine::Mongo).then(|| {
        blocker(
            "engines",
            format!("Segue cannot move tables of {source} to MongoDB"),
            "choose PostgreSQL, MySQL or SQLite as the target",
        )
    })
}

pub fn report_way_back(translator: &Translator, job: Job, pairs: &[Pair], report: &mut Report) {
    if !translator.mapping.flattens_documents() {
        return;
    }
    report.warn(
        "field-order",
        "JSON keeps every type, but not the order of a document's fields".to_owned(),
        "do not depend on that order, as MongoDB's comparison of whole subdocuments does",
    );
    for pair in pairs.iter().filter(|_| job == Job::Move) {
        let lifted = pair.columns().filter(|(from, _)| pair.is_lifted(from));
        let lifted: Vec<_> = lifted.map(|(_, to)| &to.name).collect();
        if !lifted.is_empty() {
            report.warn(
                format!("fields:{}", pair.from.name),
                format!(
                    "after the switch, a row of {} whose document does not agree with {} stops the \
                     way back",
                    pair.to.name,
                    some_of(&lifted)
                ),
                "have the application write both, or switch with --no-reverse",
            );
        }
    }
}
