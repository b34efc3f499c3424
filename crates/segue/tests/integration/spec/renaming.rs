//! Other names and types, which leave the way back open.

use segue_testkit::AnyDatabase;
use segue_testkit::Engine::{self, MySql, Postgres, Sqlite};

use crate::mapping::{SpecFile, engines};

const SPEC: &str = "
tables:
  people:
    rename: Members
    columns:
      id: {rename: member_id}
      name: {rename: full name}
      age: {type: bigint}
";

fn names_and_types_change_there_and_back(source: Engine, target: Engine, id: &str) {
    let (fixture, spec) = (engines(source, target), SpecFile::new(SPEC));
    fixture.source.execute(&format!(
        "CREATE TABLE people (id {id}, name varchar(20), age smallint);
         INSERT INTO people (name, age) VALUES ('a', 1), ('b', 2), ('gone', 3);
         DELETE FROM people WHERE name = 'gone'"
    ));
    let mut worker = fixture.stream(&spec.options());
    fixture.source.execute("UPDATE people SET age = 20 WHERE name = 'b'");
    fixture.switch();
    assert_eq!(fixture.target.tables(), ["Members"]);
    assert_eq!(fixture.target.columns("Members"), ["member_id", "full name", "age"]);

    let [table, name] = ["Members", "full name"].map(|name| fixture.target.quote(name));
    fixture.target.execute(&format!(
        "INSERT INTO {table} ({name}, age) VALUES ('c', 3); DELETE FROM {table} WHERE age = 1"
    ));
    fixture.verify();
    assert_eq!(fixture.show()["verification"]["holds"], true);
    fixture.reverse();
    fixture.source.execute("INSERT INTO people (name, age) VALUES ('d', 4)");
    fixture.wait();
    let rows = fixture.source.lines("SELECT * FROM people ORDER BY id");
    assert_eq!(fixture.target.lines(&format!("SELECT * FROM {table} ORDER BY 1")), rows);
    assert_eq!(
        fixture.source.lines("SELECT name FROM people WHERE id > 3 ORDER BY id"),
        ["c", "d"]
    );

    let other = SpecFile::new(SPEC.replace("full name", "other"));
    fixture.start_move(&other.options(), &[]).wait().exits(1).says("other arguments");
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok();
    assert_eq!(
        [fixture.target.tables(), fixture.target.leftovers(), fixture.source.leftovers()].concat(),
        [""; 0]
    );
}

#[test]
fn within_postgres() {
    names_and_types_change_there_and_back(Postgres, Postgres, "serial PRIMARY KEY");
}

#[test]
fn within_sqlite() {
    names_and_types_change_there_and_back(Sqlite, Sqlite, "INTEGER PRIMARY KEY AUTOINCREMENT");
}

#[test]
fn from_mysql_to_postgres() {
    names_and_types_change_there_and_back(MySql, Postgres, "int AUTO_INCREMENT PRIMARY KEY");
}

#[test]
fn from_postgres_to_mysql() {
    let id = "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
    names_and_types_change_there_and_back(Postgres, MySql, id);
}

#[test]
fn a_column_that_is_added_on_both_sides_joins_a_move_between_engines() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut worker = fixture.stream(&[]);
    fixture
        .source
        .execute("ALTER TABLE t ADD tier int NOT NULL DEFAULT 3; INSERT INTO t VALUES (2, 4)");
    worker.wait().exits(1).says("make the same change on the target");
    fixture.target.execute("ALTER TABLE t ADD tier bigint");
    let _worker = fixture.stream(&[]);
    assert_eq!(fixture.target.lines("SELECT * FROM t ORDER BY id"), ["1|3", "2|4"]);
}

#[test]
fn row_security_and_grants_follow_a_new_name() {
    let fixture = engines(Postgres, Postgres);
    fixture.source.execute(
        "CREATE TABLE u (id int PRIMARY KEY); ALTER TABLE u ENABLE ROW LEVEL SECURITY;
         CREATE POLICY few ON u USING (id < 5); GRANT SELECT ON u TO app",
    );
    fixture.once("copy", &SpecFile::new("tables: {u: {rename: Users}}").options()).ok();
    let facts = "SELECT relrowsecurity, has_table_privilege('app', c.oid, 'SELECT'), polname::text
                 FROM pg_class c JOIN pg_policy ON polrelid = c.oid WHERE relname = 'Users'";
    assert_eq!(fixture.target.lines(facts), ["1|1|few"]);
}
