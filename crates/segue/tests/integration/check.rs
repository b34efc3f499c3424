//! What `check` and the checks before a switch find.

use segue_testkit::{NEWEST, PgBouncer, Role, Server, VERSIONS, skip};

use crate::support::{Fixture, assert_no_leftovers};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int);";

/// Each finding as `severity id`, sorted, with its remedy.
#[track_caller]
fn report(fixture: &Fixture, options: &[&str]) -> Vec<(String, String)> {
    let output = fixture.once("check", &[options, &["--json"]].concat());
    let report = output.json();
    let findings = report["findings"].as_array().unwrap_or_else(|| panic!("{output}"));
    let stops = findings.iter().any(|finding| finding["stops"] == true);
    assert_eq!(output.code, i32::from(stops), "{output}");
    let describe = |finding: &serde_json::Value| {
        let text = |field: &str| finding[field].as_str().unwrap().to_owned();
        (format!("{} {}", text("severity"), text("id")), text("remedy"))
    };
    let mut findings: Vec<_> = findings.iter().map(describe).collect();
    findings.sort();
    findings
}

#[track_caller]
pub fn findings(fixture: &Fixture, options: &[&str]) -> Vec<String> {
    report(fixture, options).into_iter().map(|(finding, _)| finding).collect()
}

/// Runs the first command that each remedy offers, as the superuser.
fn follow_remedies(fixture: &Fixture) {
    for (_, remedy) in report(fixture, &[]) {
        let (place, sql) = remedy.lines().next().unwrap().split_once(": ").unwrap();
        let side = if place.contains("the source") { &fixture.source } else { &fixture.target };
        side.execute_as(Role::Superuser, sql);
    }
}

#[test]
fn a_plain_database_is_ready_on_every_version() {
    for version in VERSIONS {
        let fixture = Fixture::versions(version, version);
        fixture.source.execute(TABLE);
        assert_eq!(findings(&fixture, &[]), [""; 0], "on {version}");
        assert_no_leftovers(&fixture.source);
        assert_no_leftovers(&fixture.target);
    }
}

#[test]
fn a_missing_target_is_rehearsed_and_not_created() {
    let server = Server::new(NEWEST);
    let fixture = Fixture::between(Server::shared(NEWEST).database(), server.absent_database());
    let role = format!("owner_{}", fixture.name);
    fixture.source.execute_as(
        Role::Superuser,
        &format!("{TABLE} CREATE ROLE {role} ROLE admin; ALTER TABLE t OWNER TO {role}"),
    );
    let census = "SELECT ARRAY(SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles
                  ORDER BY 1)::text";
    let census = || server.client().query_one(census, &[]).unwrap().get::<_, String>(0);
    let before = census();
    server
        .client()
        .batch_execute("CREATE DATABASE segue_check_0123456789abcdef OWNER admin")
        .unwrap();

    assert_eq!(findings(&fixture, &[]), [""; 0]);
    assert_eq!(census(), before);
}

#[test]
fn both_sides_are_reported_when_neither_can_be_reached() {
    let server = Server::new(NEWEST);
    let mut fixture = Fixture::on(&Server::shared(NEWEST), &server);
    fixture.from = fixture.from.replace(Role::Admin.password(), "not-the-secret");
    server.stop();
    assert_eq!(findings(&fixture, &[]), ["blocker connect:target", "blocker login:source"]);
    let output = fixture.once("check", &[]);
    assert!(!(output.stdout + &output.stderr).contains("not-the-secret"));
}

#[test]
fn one_database_under_two_names_is_refused() {
    let mut fixture = Fixture::new();
    fixture.to = fixture.from.replace("127.0.0.1", "localhost");
    assert_eq!(findings(&fixture, &[]), ["blocker same-database"]);
}

#[test]
fn an_old_pg_dump_is_named() {
    let fixture = Fixture::new();
    let old = segue_testkit::program(13, "pg_dump").get_program().to_str().unwrap().to_owned();
    let mut check = fixture.spawn_once("check", &[], &[("SEGUE_PG_DUMP", &old)]);
    assert_eq!(check.wait().says("is version 13 and cannot read PostgreSQL 18").code, 1);
}

#[test]
fn server_settings_are_reported_together() {
    let server = Server::builder(NEWEST)
        .setting("wal_level", "replica")
        .setting("max_replication_slots", "0")
        .setting("max_slot_wal_keep_size", "-1")
        .setting("synchronous_commit", "local")
        .setting("synchronous_standby_names", "ANY 1 (a, *)")
        .start();
    let fixture = Fixture::on(&server, &Server::shared(NEWEST));
    let expected = [
        "blocker slots:source",
        "blocker synchronous-standby:source",
        "blocker wal-level:source",
        "warning log-retention",
    ];
    assert_eq!(findings(&fixture, &[]), expected);
    fixture.once("copy", &[]).ok();
}

#[test]
fn the_remedies_make_a_weak_account_fit() {
    let (source, target) = (Server::new(NEWEST), Server::new(NEWEST));
    let mut fixture = Fixture::on(&source, &target);
    fixture.source.execute(
        r#"CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop"."Or""ders" (id serial PRIMARY KEY);
           CREATE TABLE hidden (id int PRIMARY KEY); GRANT SELECT ON hidden TO app;
           ALTER TABLE hidden ENABLE ROW LEVEL SECURITY"#,
    );
    fixture.from = fixture.source.url_as(Role::App);
    let expected = [
        "blocker database-create:source",
        "blocker ownership:admin",
        r#"blocker read:"My Shop"."Or""ders""#,
        "blocker replication:source",
        "blocker row-security:public.hidden",
        "warning replica-role:source",
    ];
    let found = findings(&fixture, &[]);
    assert!(expected.iter().all(|finding| found.contains(&(*finding).to_owned())), "{found:?}");
    follow_remedies(&fixture);
    assert_eq!(findings(&fixture, &[]), [""; 0]);
}

#[test]
fn the_remedies_make_supplied_tables_fit() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TABLE a (id int PRIMARY KEY, n bigint, m text); CREATE TABLE b (id int PRIMARY KEY);
         CREATE TABLE c (id serial PRIMARY KEY); CREATE TABLE d (id int PRIMARY KEY)",
    );
    fixture.target.execute(
        "CREATE TABLE a (id int PRIMARY KEY, n int, x text); CREATE TABLE b (id int);
         CREATE TABLE c (id int PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME ids));
         CREATE TABLE d (id int PRIMARY KEY); INSERT INTO d VALUES (1)",
    );
    let expected = [
        "blocker columns:public.a",
        "blocker key:public.b",
        "blocker rows:public.d",
        "blocker sequence:public.ids",
    ];
    assert_eq!(findings(&fixture, &[]), expected);
    follow_remedies(&fixture);
    assert_eq!(findings(&fixture, &[]), [""; 0]);
}

#[test]
fn what_streams_miss_or_repeat_is_found() {
    let fixture = Fixture::versions(NEWEST, NEWEST);
    fixture.source.execute(&format!(
        "{TABLE} CREATE UNLOGGED TABLE cache (id int); SELECT lo_create(0);
         CREATE TABLE computed (a int, b int GENERATED ALWAYS AS (a + 1) VIRTUAL);
         CREATE TRIGGER always BEFORE UPDATE ON t FOR EACH ROW
           EXECUTE FUNCTION suppress_redundant_updates_trigger();
         ALTER TABLE t ENABLE ALWAYS TRIGGER always"
    ));
    fixture
        .source
        .execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')");
    let expected = [
        "blocker fires-twice:public.t.always",
        "blocker virtual-column:public.computed",
        "choice large-objects",
        &format!("warning consumer:{}", fixture.source.name()),
        "warning unlogged:public.cache",
    ];
    assert_eq!(findings(&fixture, &[]), expected);
}

#[test]
fn a_check_does_not_wait_for_open_transactions() {
    let fixture = Fixture::new();
    fixture.source.execute(TABLE);
    let mut writer = fixture.source.client();
    writer.batch_execute("BEGIN; INSERT INTO t VALUES (1, 1)").unwrap();
    assert_eq!(findings(&fixture, &[]), [""; 0]);
}

#[test]
fn all_that_crosses_a_selection_needs_a_choice() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TABLE stays (id serial PRIMARY KEY, moves int);
         CREATE TABLE moves (id int PRIMARY KEY DEFAULT nextval('stays_id_seq'),
                             stays int CONSTRAINT outward REFERENCES stays);
         ALTER TABLE stays ADD CONSTRAINT inward FOREIGN KEY (moves) REFERENCES moves;
         CREATE VIEW both_sides AS SELECT 1 AS one FROM moves, stays;
         CREATE VIEW along AS SELECT id FROM moves; CREATE VIEW behind AS SELECT id FROM stays;
         CREATE SEQUENCE free;
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN INSERT INTO stays DEFAULT VALUES; RETURN NULL; END';
         CREATE TRIGGER logs AFTER INSERT ON moves EXECUTE FUNCTION log();
         CREATE TABLE whole (id int) PARTITION BY LIST (id);
         CREATE TABLE part PARTITION OF whole DEFAULT",
    );
    let expected = [
        "choice crossing:public.both_sides",
        "choice crossing:public.moves.logs",
        "choice crossing:public.moves.outward",
        "choice crossing:public.stays.inward",
        "choice crossing:public.stays_id_seq",
    ];
    assert_eq!(findings(&fixture, &["--tables", "moves"]), expected);
    let mistakes = findings(&fixture, &["--tables", "part,absent"]);
    assert_eq!(mistakes, ["blocker selection", "blocker selection:public.part"]);

    fixture.once("copy", &["--tables", "moves", "--accept", "crossing"]).ok();
    let arrived: Vec<String> = fixture.target.column(
        "SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
         UNION ALL SELECT tgname FROM pg_trigger ORDER BY 1",
    );
    assert_eq!(arrived, ["along", "moves", "moves_pkey", "stays_id_seq"]);
}

#[test]
fn a_switch_asks_before_it_locks_out_or_strands_anyone() {
    let (source, target) = (Server::new(NEWEST), Server::new(NEWEST));
    let fixture = Fixture::on(&source, &target);
    target.client().batch_execute("DROP ROLE app").unwrap();
    fixture.source.execute(&format!("{TABLE} GRANT SELECT ON t TO app"));
    fixture.source.execute("SELECT pg_create_logical_replication_slot('reports', 'pgoutput')");
    assert_eq!(findings(&fixture, &[]), ["warning consumer:reports", "warning password:app"]);
    let _worker = fixture.stream(&[]);
    let _application = fixture.source.client_as(Role::App);
    assert!(findings(&fixture, &[]).contains(&format!("blocker fenced:{}", fixture.name)));

    let refusal = fixture.run("switch", &["--verify"]).exits(1);
    refusal.says("--accept lockout:app").says("--accept consumer:reports");
    fixture.target.execute("ALTER ROLE app PASSWORD 'new'; COMMENT ON ROLE app IS NULL");
    fixture.run("switch", &["--accept", "consumer:reports"]).ok();
}

#[test]
fn a_switch_without_a_way_back_is_refused() {
    let server = Server::new(NEWEST);
    let fixture = Fixture::on(&server, &Server::shared(NEWEST));
    fixture.source.execute(TABLE);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let mut writer = fixture.source.client();
    server
        .client()
        .batch_execute("ALTER ROLE admin SET default_transaction_read_only = on")
        .unwrap();

    fixture.run("switch", &[]).exits(1).says("no way back").says("--no-reverse");
    assert_eq!(writer.execute("INSERT INTO t VALUES (1, 1)", &[]).unwrap(), 1);
}

#[test]
fn a_pooler_given_as_the_url_is_recognised() {
    if !PgBouncer::is_installed() {
        return skip("PgBouncer is not installed");
    }
    let mut fixture = Fixture::new();
    fixture.source.execute(TABLE);
    let pooler = PgBouncer::start(&fixture.source, &fixture.target, "session");
    fixture.from = pooler.url(Role::Admin);
    assert!(findings(&fixture, &[]).contains(&"choice pooler:source".to_owned()));
}

#[test]
fn scheduled_jobs_and_roles_that_have_changed_stop_the_switch() {
    let fixture = Fixture::on(&Server::new(NEWEST), &Server::new(NEWEST));
    fixture.source.execute(&format!(
        "{TABLE} CREATE SCHEMA pgagent; CREATE ROLE writers; CREATE ROLE team IN ROLE writers;
         GRANT ALL ON t TO writers, team"
    ));
    assert_eq!(findings(&fixture, &[]), ["warning jobs:pgagent"]);
    let _worker = fixture.stream(&[]);
    fixture.source.execute("REVOKE writers FROM team");
    let refusal = fixture.run("switch", &["--verify"]).exits(1).says("2 problems");
    refusal.says("pgagent may run jobs").says("role \"team\" differs");
    fixture.target.execute("REVOKE writers FROM team");
    fixture.run("switch", &["--accept=jobs"]).ok();
}

#[test]
fn a_user_mapping_whose_options_are_hidden_needs_a_choice() {
    let fixture = Fixture::new();
    fixture.source.execute_as(
        Role::Superuser,
        "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
         CREATE USER MAPPING FOR app SERVER s OPTIONS (password 'p')",
    );
    assert!(findings(&fixture, &["--copy"]).contains(&"choice user-mapping:s.app".to_owned()));
}
