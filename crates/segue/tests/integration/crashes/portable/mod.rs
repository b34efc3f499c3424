//! The same deaths for the engines other than PostgreSQL, written once.

mod scenarios;
mod shop;

macro_rules! kill_tests {
    ($engine:ident: $pair:expr) => {
        kill_tests!($engine, $pair,
            a_load_killed_at_every_commit_loses_nothing,
            a_stream_and_a_repair_killed_at_every_commit_lose_nothing,
            a_switch_and_its_recovery_killed_at_every_commit_lose_nothing,
            complete_killed_at_every_commit_drops_the_source,
            abort_killed_at_every_commit_leaves_nothing
        );
    };
    ($engine:ident, $pair:expr, $($scenario:ident),+) => {
        mod $engine {
            $(
                #[test]
                fn $scenario() {
                    super::scenarios::$scenario(&super::shop::Shop::open($pair));
                }
            )+
        }
    };
}

kill_tests!(in_mysql: crate::mysql::mysql());
kill_tests!(in_sqlite: {
    use segue_testkit::sqlite::Database;
    crate::support::Fixture::of(Database::create(), Database::absent())
});
