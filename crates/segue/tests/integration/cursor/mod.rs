//! `move --cursor`, from sources that are only read.

mod documents;
mod tables;
mod topics;

use segue_testkit::Output;

use crate::support::Fixture;

/// Makes one run, in chunks small enough to end among ties.
#[track_caller]
fn run_once<D>(fixture: &Fixture<D>, field: &str) -> Output {
    fixture.start_move(&["--cursor", field, "--chunk-size=7"], &[]).wait().ok()
}
