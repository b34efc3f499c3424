//! The whole database arrives: definitions, roles, settings and large objects.

use segue_testkit::{
    Database, NEWEST, Role, SegueObjects, Server, assert_same, assert_same_schema,
};

use crate::check::findings;
use crate::support::Fixture;

const EVERY_KIND: &str = include_str!("schema.sql");

#[track_caller]
fn assert_same_answer(fixture: &Fixture, sql: &str) {
    let answer = |database: &Database| database.column::<String>(sql);
    assert!(!answer(&fixture.source).is_empty(), "no rows from: {sql}");
    assert_eq!(answer(&fixture.source), answer(&fixture.target));
}

#[test]
fn every_kind_of_object_is_copied() {
    for (from, to) in [(13, NEWEST), (NEWEST, NEWEST), (14, 13)] {
        let fixture = Fixture::versions(from, to);
        fixture.source.execute(EVERY_KIND);
        fixture.once("copy", &[]).ok();
        assert_same(&fixture.source, &fixture.target);
        assert_eq!(fixture.target.scalar::<i64>("TABLE a_second"), 2);
    }
}

#[test]
fn abort_undoes_every_kind_of_object() {
    let fixture = Fixture::new();
    let untouched = fixture.target.server().database();
    fixture.source.execute(EVERY_KIND);
    let _worker = fixture.stream(&[]);
    fixture.run("abort", &["--yes"]).ok();
    assert_same_schema(&untouched, &fixture.target, SegueObjects::Compare);
}

#[test]
fn dropping_the_source_takes_what_depends_on_its_tables() {
    let fixture = Fixture::new();
    fixture.source.execute(EVERY_KIND);
    let _worker = fixture.stream(&[]);
    fixture.switch();
    assert_same(&fixture.source, &fixture.target);
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    let left: Vec<String> =
        fixture.source.column("SELECT relname::text FROM pg_class WHERE oid >= 16384 ORDER BY 1");
    assert_eq!(left, ["free", "pair"]);
}

#[test]
fn kept_tables_are_renamed_around_names_in_use() {
    let fixture = Fixture::new();
    fixture.source.execute("CREATE TABLE t (id int); CREATE TABLE t_moved (id int)");
    let _worker = fixture.stream(&["--tables", "t"]);
    fixture.switch();
    fixture.complete();
    let names: Vec<String> = (fixture.source)
        .column("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
    assert_eq!(names, ["t_moved", "t_moved2"]);
}

#[test]
fn roles_and_owners_arrive_without_a_superuser() {
    for version in [13, NEWEST] {
        let fixture = Fixture::on(&Server::new(version), &Server::new(version));
        fixture.source.execute_as(
            Role::Superuser,
            r#"CREATE ROLE "The Owner" ROLE admin; CREATE ROLE readers; CREATE ROLE unrelated;
               CREATE ROLE "Ann" LOGIN CREATEDB CONNECTION LIMIT 7 IN ROLE readers;
               CREATE ROLE lead ROLE admin; ALTER ROLE "Ann" SET search_path = "$user", "a, b";
               CREATE TABLE t (id serial PRIMARY KEY); ALTER TABLE t OWNER TO "The Owner";
               CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
               ALTER FUNCTION f OWNER TO "The Owner"; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
               CREATE PUBLICATION feed; ALTER PUBLICATION feed OWNER TO "The Owner";
               ALTER DEFAULT PRIVILEGES FOR ROLE "The Owner" GRANT SELECT ON TABLES TO readers;
               GRANT SELECT ON t TO lead WITH GRANT OPTION;
               SET LOCAL ROLE lead; GRANT SELECT ON t TO readers"#,
        );
        assert_eq!(findings(&fixture, &[]), ["warning password:Ann"]);
        fixture.once("copy", &[]).ok();
        assert_same(&fixture.source, &fixture.target);
        assert_same_answer(
            &fixture,
            "SELECT (rolname, rolcanlogin, rolcreatedb, rolconnlimit, rolconfig,
                     pg_has_role(oid, 'readers', 'USAGE'))::text
             FROM pg_roles WHERE rolname <> 'unrelated' ORDER BY 1",
        );
        assert!(fixture.target.scalar::<bool>("SELECT to_regrole('unrelated') IS NULL"));
    }
}

#[test]
fn passwords_are_carried_unseen_where_they_can_be_read() {
    let mut fixture = Fixture::on(&Server::new(NEWEST), &Server::new(NEWEST));
    fixture
        .source
        .execute("CREATE ROLE ann LOGIN PASSWORD 'x'; CREATE TABLE t (); GRANT SELECT ON t TO ann");
    fixture.from = fixture.source.url_as(Role::Superuser);
    assert!(!fixture.once("copy", &[]).ok().to_string().contains("SCRAM"));
    assert_same_answer(&fixture, "SELECT rolpassword FROM pg_authid WHERE rolname = 'ann'");
}

#[test]
fn what_the_target_refuses_takes_a_choice() {
    let fixture = Fixture::new();
    fixture.source.execute_as(
        Role::Superuser,
        "CREATE TABLE t (id int PRIMARY KEY); GRANT SELECT ON t TO admin;
         CREATE FUNCTION native(int) RETURNS int LANGUAGE internal AS 'int4abs';
         CREATE VIEW dependent AS SELECT native(1); COMMENT ON VIEW dependent IS 'goes too'",
    );
    let expected = [
        "blocker ownership:postgres",
        "choice owner:postgres",
        "choice skip:FUNCTION public.native(integer)",
    ];
    assert_eq!(findings(&fixture, &[]), expected);
    fixture.once("copy", &["--accept", "skip"]).exits(1).says("--accept owner:postgres");

    fixture.once("copy", &["--accept", "skip", "--accept", "owner:postgres"]).ok();
    let arrived: Vec<String> = fixture.target.column(
        "SELECT relname || ' ' || relowner::regrole FROM pg_class WHERE oid >= 16384 ORDER BY 1",
    );
    assert_eq!(arrived, ["t admin", "t_pkey admin"]);
}

#[test]
fn a_created_target_has_the_locale_and_settings_of_the_source() {
    let source = Server::shared(17).absent_database();
    source.create(
        "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'sv'",
    );
    let fixture = Fixture::between(source, Server::shared(NEWEST).absent_database());
    let name = fixture.source.name();
    fixture.source.execute(&format!(
        "ALTER DATABASE {name} SET TimeZone = 'Asia/Tokyo'; COMMENT ON DATABASE {name} IS 'café';
         ALTER DATABASE {name} CONNECTION LIMIT 90; REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC"
    ));
    fixture.source.execute(
        "CREATE MATERIALIZED VIEW local_day AS SELECT '2020-01-01 20:00Z'::timestamptz::date::text;
         CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS one WITH NO DATA",
    );
    fixture.once("copy", &[]).ok();
    assert_same_answer(
        &fixture,
        "SELECT (encoding, datlocprovider, datconnlimit, 'z' < 'å', setconfig,
                 ARRAY(SELECT unnest(datacl)::text ORDER BY 1),
                 shobj_description(d.oid, 'pg_database'))::text
         FROM pg_database d JOIN pg_db_role_setting ON setdatabase = d.oid
         WHERE datname = current_database()",
    );
    assert_same_answer(
        &fixture,
        "SELECT (matviewname, ispopulated)::text FROM pg_matviews ORDER BY 1",
    );
    assert_eq!(fixture.target.scalar::<String>("TABLE local_day"), "2020-01-02");
}

#[test]
fn large_objects_follow_the_writes() {
    let fixture = Fixture::new();
    fixture.source.execute(
        "CREATE TABLE t (id int PRIMARY KEY); SELECT lo_create(1);
         SELECT lo_from_bytea(2, repeat('segue', 500000)::bytea);
         SELECT lo_from_bytea(id, id::text::bytea) FROM generate_series(3, 1200) id;
         GRANT SELECT ON LARGE OBJECT 3, 4 TO app; COMMENT ON LARGE OBJECT 3 IS 'three'",
    );
    let all =
        "SELECT (oid, md5(lo_get(oid)), lomowner::regrole, lomacl::text LIKE '%app=r%' IS TRUE,
                       obj_description(oid, 'pg_largeobject'))::text
               FROM pg_largeobject_metadata ORDER BY oid";
    let _worker = fixture.stream(&["--accept", "large-objects"]);
    assert_same_answer(&fixture, all);

    fixture.source.execute(
        "SELECT lo_put(2, 2000000, 'x'), lo_create(5000); REVOKE ALL ON LARGE OBJECT 4 FROM app;
         SELECT lo_unlink(id) FROM generate_series(10, 700) id",
    );
    fixture.run("switch", &["--verify", "--accept", "large-objects"]).ok();
    assert_same_answer(&fixture, all);
    fixture.target.execute("SELECT lo_put(1, 0, 'back')");
    fixture.reverse();
    assert_same_answer(&fixture, all);
}
