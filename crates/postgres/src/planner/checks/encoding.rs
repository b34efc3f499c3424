//! Whether text means and sorts the same in a target that exists already.

use segue_core::Finding;
use segue_core::findings::{blocker, warning};

use crate::planner::database::Locale;
use crate::planner::plan::Side;

pub fn check(source: &Locale, target: &Locale, side: &Side) -> Option<Finding> {
    let create = source.create_statement(side.db.config.database(), side.server.version);
    let remedy = format!("drop the target database and let Segue create it, as: {create};");
    let differ =
        |what, ours, theirs| format!("the source's {what} is {ours}, the target's {theirs}");
    if source.encoding != target.encoding {
        let message = differ("encoding", &*source.encoding, &*target.encoding);
        return Some(if target.encoding == "UTF8" && source.encoding != "SQL_ASCII" {
            let risk = "after a switch, a character that the source lacks would stop the way back";
            warning("encoding", format!("{message}; {risk}"), remedy)
        } else {
            blocker("encoding", format!("{message}, so some text may not arrive intact"), remedy)
        });
    }
    let plain = |locale: &Locale| locale.order().to_lowercase().replace('-', "");
    (plain(source) != plain(target)).then(|| {
        let message = differ("collation", source.order(), target.order());
        warning("collation", format!("{message}, so text may sort differently"), remedy)
    })
}
