//! Chinook has the same tables in all three engines, under names that differ in their spelling.

use segue_testkit::Engine::{MySql, Postgres, Sqlite};
use segue_testkit::mysql::{self, Account, Flavour};
use segue_testkit::{
    AnyDatabase, Engine, NEWEST, Role, Server, assert_equal_tables, sample, sqlite,
};

use super::refusal;
use crate::support::Fixture;

macro_rules! pairs {
    ($($name:ident: $source:ident $target:ident,)*) => {$(
        #[test]
        fn $name() {
            round_trip($source, $target);
        }
    )*};
}

pairs! {
    postgres_to_postgres: Postgres Postgres,
    postgres_to_mysql: Postgres MySql,
    postgres_to_sqlite: Postgres Sqlite,
    mysql_to_postgres: MySql Postgres,
    mysql_to_mysql: MySql MySql,
    mysql_to_sqlite: MySql Sqlite,
    sqlite_to_postgres: Sqlite Postgres,
    sqlite_to_mysql: Sqlite MySql,
    sqlite_to_sqlite: Sqlite Sqlite,
}

/// The script, from where it has made and entered a database of its own.
fn script(file: &str, entry: &str) -> Option<String> {
    let text = std::fs::read_to_string(sample("chinook")?.join(file)).unwrap();
    Some(text.split_once(entry).expect("the script enters its database").1.to_owned())
}

fn chinook(engine: Engine) -> Option<Box<dyn AnyDatabase>> {
    Some(match engine {
        Postgres => {
            let script = script("Chinook_PostgreSql_SerialPKs.sql", "\\c chinook_serial;")?;
            let database = Server::shared(NEWEST).database();
            database.run_script(Role::Admin, &script);
            Box::new(database)
        }
        MySql => {
            let script =
                script("Chinook_MySql_AutoIncrementPKs.sql", "USE `Chinook_AutoIncrement`;")?;
            let database = mysql::Server::shared(Flavour::MySql84).database();
            database.run_script(Account::Admin, script);
            Box::new(database)
        }
        Sqlite => Box::new(sqlite::Database::chinook()?),
    })
}

fn absent(engine: Engine) -> Box<dyn AnyDatabase> {
    match engine {
        Postgres => Box::new(Server::shared(NEWEST).absent_database()),
        MySql => Box::new(mysql::Server::shared(Flavour::MySql84).absent_database()),
        Sqlite => Box::new(sqlite::Database::absent()),
    }
}

/// `sql` with each `[snake_case]` name as it is spelled in the sample of engine `origin`.
fn spelled(origin: Engine, database: &dyn AnyDatabase, sql: &str) -> String {
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    let part = |(place, part): (usize, &str)| match origin {
        _ if place % 2 == 0 => part.to_owned(),
        Postgres => database.quote(part),
        _ => database.quote(&part.split('_').map(capital).collect::<String>()),
    };
    sql.split(['[', ']']).enumerate().map(part).collect()
}

fn round_trip(origin: Engine, destination: Engine) {
    let Some(source) = chinook(origin) else { return };
    let fixture = Fixture::of(source, absent(destination));
    let (source, target) = (&fixture.source, &fixture.target);
    let do_business = |database: &dyn AnyDatabase, round: u32| {
        let sql = format!(
            "INSERT INTO [invoice] ([customer_id], [invoice_date], [billing_city], [total])
             VALUES ({round}, '2027-01-0{round} 10:30:00', 'São Paulo', {round}.25);
             UPDATE [track] SET [unit_price] = 1.49, [composer] = NULL WHERE [album_id] = {round};
             DELETE FROM [playlist_track] WHERE [track_id] = {round}"
        );
        database.execute(&spelled(origin, database, &sql));
    };
    let mut worker = fixture.start_move(&[], &[]);
    do_business(source, 1);
    fixture.wait_on(&mut worker);
    do_business(source, 2);
    fixture.switch();
    do_business(target, 3);
    fixture.reverse();
    do_business(source, 4);
    fixture.wait();
    assert_equal_tables(source, target);
    let sums = "SELECT count(*), round(sum([total]), 2) FROM [invoice] WHERE [invoice_date] > '2027-01-02'";
    assert_eq!(target.lines(&spelled(origin, target, sums)), ["3|9.75"]);

    fixture.switch();
    fixture.complete();
    worker.wait().ok();
    assert_eq!(target.leftovers(), [""; 0]);
    let enforce = if destination == Sqlite { "PRAGMA foreign_keys = ON;" } else { "" };
    let orphan = format!("{enforce} INSERT INTO [album] ([title], [artist_id]) VALUES ('x', 9999)");
    assert!(
        refusal(target, &spelled(origin, target, &orphan)).to_lowercase().contains("foreign key")
    );
}
