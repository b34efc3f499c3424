//! `verify` finds every difference, names it, and invents none.

use segue_testkit::{NEWEST, Output, Workload};
use serde_json::Value;

use crate::running::{Running, filled};
use crate::support::Fixture;

const ORDERS: &str = "
    CREATE TABLE orders (shop text, id int, note text, photo bytea, PRIMARY KEY (shop, id));
    INSERT INTO orders SELECT 's' || n % 3, n, md5(n::text), repeat('x', 100)::bytea
      FROM generate_series(1, 6000) n";
/// Divides the orders into several ranges, under several snapshots.
const SMALL_RANGES: &[&str] = &["--jobs", "2", "--chunk-bytes", "8KiB"];

/// Each difference as `table kind key columns`, sorted.
fn differences(output: Output) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut lines = Vec::new();
    for table in output.exits(3).json()["tables"].as_array().unwrap() {
        for example in table["examples"].as_array().unwrap() {
            let mut words = [&table["table"], &example["kind"], &example["key"]].map(text).to_vec();
            words.extend(example["columns"].as_array().unwrap().iter().map(text));
            lines.push(words.join(" "));
        }
    }
    lines.sort();
    lines
}

#[test]
fn one_changed_byte_one_missing_and_one_extra_row_are_named_while_writes_go_on() {
    for (version, options) in [(13, SMALL_RANGES), (NEWEST, &[])] {
        let fixture = filled(Fixture::versions(version, NEWEST), ORDERS);
        let workload = Workload::start(&fixture.source, &fixture.target);
        let mut running = Running::streaming(fixture, options);
        running.tamper(
            &running.target,
            "UPDATE orders SET photo = set_byte(photo, 50, 0) WHERE id = 4711;
             DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES ('zz', 0)",
        );
        assert_eq!(
            differences(running.run("verify", &["--json"])),
            [
                "public.orders changed shop=s1, id=4711 photo",
                "public.orders extra shop=zz, id=0",
                "public.orders missing shop=s0, id=3",
            ]
        );
        running.run("verify", &[]).exits(3).says("id=4711: column photo differs");
        running.run("switch", &[]).exits(1).says("public.orders");

        running.run("verify", &["--repair"]).ok().says("repaired public.orders");
        workload.stop();
        running.assert_converges();
        running.run("switch", &[]).ok();
    }
}

#[test]
fn hot_rows_are_never_a_false_difference_in_either_direction() {
    let fixture = Fixture::new();
    let workload = Workload::start(&fixture.source, &fixture.target);
    let mut running = Running::streaming(fixture, SMALL_RANGES);
    for switched in [false, true] {
        if switched {
            running.switch();
        }
        for _ in 0..12 {
            workload.wait_for_more(3);
            running.verify();
        }
    }
    workload.stop();
    running.assert_converges();
}

#[test]
fn a_hot_row_that_really_differs_is_not_skipped() {
    let running = Running::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, 0, repeat('x', 5000))",
    );
    running.tamper(&running.target, "UPDATE t SET body = body || 'y'");
    let (mut client, mut verify) =
        (running.source.client(), running.spawn("verify", &["--json"], &[]));
    while verify.is_running() {
        client.batch_execute("UPDATE t SET n = n + 1").unwrap();
    }
    assert_eq!(differences(verify.wait()), ["public.t changed id=1 body"]);
}

#[test]
fn values_that_are_equal_but_not_the_same_differ() {
    let cases = [
        ("numeric", "1.0", "1.00"),
        ("citext", "'a'", "'A'"),
        ("text COLLATE ignoring_case", "'a'", "'A'"),
        ("char(2) COLLATE ignoring_case", "'a'", "'A'"),
        ("float8", "'0'", "'-0'"),
        ("interval", "'1 day'", "'24 hours'"),
        ("bpchar", "'a'", "'a '"),
    ];
    let mut setup = "CREATE EXTENSION citext; CREATE COLLATION ignoring_case
        (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
        .to_owned();
    let (mut tampering, mut expected) = (String::new(), Vec::new());
    for (number, (type_name, ours, theirs)) in cases.into_iter().enumerate() {
        for (kind, columns) in [
            ("value", format!("v {type_name}, id serial PRIMARY KEY")),
            ("key", format!("v {type_name} PRIMARY KEY")),
            ("keyless", format!("v {type_name}")),
        ] {
            let table = format!("public.{kind}_{number}");
            setup +=
                &format!("CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES ({ours});");
            tampering += &format!("UPDATE {table} SET v = {theirs};");
            expected.push(table);
        }
    }
    let mut running = Running::new(&setup);
    running.tamper(&running.target, &tampering);
    let found = differences(running.run("verify", &["--json"]));
    expected.retain(|table| !found.iter().any(|line| line.starts_with(table)));
    assert_eq!(expected, [""; 0], "these passed as equal");
    running.run("verify", &["--repair"]).ok();
    running.assert_converges();
}

#[test]
fn values_that_trade_places_differ() {
    let running = Running::new(
        "CREATE TABLE t (id int PRIMARY KEY, a text, b text, m int, n int);
         INSERT INTO t VALUES (1, 'x', '', 0, 0), (2, 'y', '', 0, 0), (3, 'p', 'q', 0, 0),
           (4, 'ab', 'c', 0, 0), (5, NULL, '', 0, 0), (6, '', '', NULL, 0), (7, '', '', 1, 2)",
    );
    running.tamper(
        &running.target,
        "UPDATE t SET a = translate(a, 'xy', 'yx') WHERE id < 3;
         UPDATE t SET a = b, b = a, m = n, n = m WHERE id IN (3, 5, 6, 7);
         UPDATE t SET a = 'a', b = 'bc' WHERE id = 4",
    );
    let expected = ["1 a", "2 a", "3 a b", "4 a b", "5 a b", "6 m n", "7 m n"];
    assert_eq!(
        differences(running.run("verify", &["--json"])),
        expected.map(|rest| format!("public.t changed id={rest}"))
    );
}

#[test]
fn a_generated_column_that_computes_another_value_differs() {
    let table = |factor| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, b int GENERATED ALWAYS AS (id * {factor}) STORED)"
        )
    };
    let running = Running::new(&format!("{}; INSERT INTO t VALUES (0), (1)", table(2)));
    running.target.execute("ALTER TABLE t ALTER b SET EXPRESSION AS (id * 3)");
    assert_eq!(differences(running.run("verify", &["--json"])), ["public.t changed id=1 b"]);
    running.run("verify", &["--repair"]).exits(3);
}

#[test]
fn copies_of_a_row_without_a_key_are_counted_and_repaired() {
    let mut running = Running::new(
        "CREATE TABLE k (n int, note text);
         INSERT INTO k SELECT n / 2, NULL FROM generate_series(0, 1999) n",
    );
    running.tamper(&running.target, "UPDATE k SET n = 8 WHERE n = 7");
    let found = differences(running.run("verify", &["--json"]));
    let (extra, missing) = ("public.k extra n=8, note=NULL", "public.k missing n=7, note=NULL");
    assert_eq!(found, [extra, extra, missing, missing]);
    running.run("verify", &["--repair"]).ok();
    running.assert_follows(&["DELETE FROM k WHERE n = 7"]);
}

#[test]
fn a_table_that_differs_in_every_row_is_repaired_whole_while_writes_go_on() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int);
                 CREATE TABLE child (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
                 INSERT INTO t SELECT n, 0 FROM generate_series(1, 21000) n; INSERT INTO child VALUES (1)";
    let fixture = filled(Fixture::new(), setup);
    let workload = Workload::start(&fixture.source, &fixture.target);
    let mut running = Running::streaming(fixture, &[]);
    running.tamper(&running.target, "UPDATE t SET n = 1");
    running.run("verify", &["--repair"]).ok().says("20,900 more");
    workload.stop();
    running.assert_converges();
}

#[test]
fn a_repair_untangles_unique_values_and_also_mends_the_source() {
    let mut running = Running::new(
        "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    running.switch();
    running.tamper(&running.source, "TRUNCATE t; INSERT INTO t VALUES (1, 2), (3, 1)");
    running.run("verify", &["--repair"]).ok();
    running.assert_converges();
    assert_eq!(running.source.column::<i32>("SELECT id * 10 + u FROM t ORDER BY 1"), [11, 22]);
}

#[test]
fn keys_that_the_two_sides_sort_differently_are_no_difference() {
    let table = |collation| format!(r#"CREATE TABLE t (k text COLLATE "{collation}" PRIMARY KEY)"#);
    let fixture = filled(Fixture::new(), &table("C"));
    fixture.target.execute(&table("und-x-icu"));
    fixture.source.execute(
        "INSERT INTO t SELECT translate(md5(n::text), 'ace', 'ACÉ') FROM generate_series(1, 8000) n",
    );
    let running = Running::streaming(fixture, SMALL_RANGES);
    running.verify();
    running.tamper(&running.target, "INSERT INTO t VALUES ('Z')");
    assert_eq!(differences(running.run("verify", &["--json"])), ["public.t extra k=Z"]);
}
