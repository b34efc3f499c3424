//! Copies from MySQL and SQLite.

use segue_testkit::mysql::Account;
use segue_testkit::{AnyDatabase, Database, sqlite};

use super::SEGUE;
use crate::arena::Arena;
use crate::peers::{mydumper, pgloader};
use crate::report::Report;
use crate::samples::{Samples, in_turn};
use crate::{mariadb, store, workflow};

const PGLOADER: &str = "pgloader";
const MYDUMPER: &str = "mydumper";

pub fn mysql_to_postgres(arena: &Arena, report: &mut Report) {
    let Some([server]) = mariadb::servers(&[PGLOADER]) else { return };
    let source = server.database();
    let samples = into_postgres(arena, &source, |target| {
        pgloader::copy(arena, &source.url_as(Account::Root), Some(source.name()), target);
    });
    report.ratio("copy, MySQL to PostgreSQL", &samples, [SEGUE, PGLOADER], Some(3.0));
}

pub fn sqlite_to_postgres(arena: &Arena, report: &mut Report) {
    if !mariadb::are_installed(&[PGLOADER]) {
        return;
    }
    let source = sqlite::Database::absent();
    let url = format!("sqlite://{}", source.path().display());
    let samples = into_postgres(arena, &source, |target| pgloader::copy(arena, &url, None, target));
    report.ratio("copy, SQLite to PostgreSQL", &samples, [SEGUE, PGLOADER], Some(3.0));
}

fn into_postgres(arena: &Arena, source: &dyn AnyDatabase, peer: impl Fn(&Database)) -> Samples {
    store::fill(arena, source);
    let expected = store::summary(source);
    race(arena, PGLOADER, |contender| {
        let target = arena.target.database();
        let (seconds, ()) = arena.seconds(|| match contender {
            SEGUE => {
                drop(workflow::copy_between(&arena.segue(), &source.url(), &target.applier_url()))
            }
            _ => peer(&target),
        });
        assert!(store::summary(&target) == expected, "{contender} has copied other rows");
        let indexes = "SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'";
        assert!(
            target.scalar::<i64>(indexes) >= store::INDEXES,
            "{contender} has left out an index"
        );
        seconds
    })
}

pub fn mysql_to_mysql(arena: &Arena, report: &mut Report) {
    let Some([from, to]) = mariadb::servers(&[MYDUMPER, "myloader"]) else { return };
    let source = from.database();
    store::fill(arena, &source);
    let samples = race(arena, MYDUMPER, |contender| {
        let target = to.database();
        let (seconds, ()) = arena.seconds(|| match contender {
            SEGUE => drop(workflow::copy_between(&arena.segue(), &source.url(), &target.url())),
            _ => mydumper::copy(arena, &source, &target),
        });
        mariadb::assert_same(&source, &target);
        mariadb::discard(&target);
        seconds
    });
    report.ratio("copy, MySQL to MySQL", &samples, [SEGUE, MYDUMPER], Some(2.0));
}

/// `copy` runs one contender, checks its result, and returns the seconds taken.
pub fn race(arena: &Arena, peer: &'static str, copy: impl Fn(&str) -> f64) -> Samples {
    let contenders: Vec<_> = [peer].into_iter().chain(arena.has_segue().then_some(SEGUE)).collect();
    let mut samples = Samples::default();
    for contender in (0..arena.runs).flat_map(|run| in_turn(&contenders, run)) {
        samples.record(contender, copy(contender));
    }
    samples
}
