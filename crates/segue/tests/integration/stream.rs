//! Changes that are easy to lose, double or misapply.

use std::io::Write;

use crate::running::Running;
use crate::support::Fixture;

/// The same large values under each kind of replica identity.
fn for_each_identity(sql: &str) -> String {
    ["by_key", "by_row", "by_index", "keyless"].map(|table| sql.replace("$t", table)).join(";")
}

fn large_values() -> Running {
    let tables = "
        CREATE TABLE by_key (id int PRIMARY KEY, n int, body text, other text);
        CREATE TABLE by_row (LIKE by_key INCLUDING INDEXES);
        ALTER TABLE by_row REPLICA IDENTITY FULL;
        CREATE TABLE by_index (LIKE by_key, UNIQUE (id));
        CREATE TABLE keyless (LIKE by_key)";
    let rows = for_each_identity(
        "ALTER TABLE $t ALTER body SET STORAGE EXTERNAL, ALTER other SET STORAGE EXTERNAL;
         INSERT INTO $t SELECT n, 0, repeat(n::text, 50000), repeat('o' || n, 5000)
           FROM generate_series(1, 4) n",
    );
    Running::new(&format!("{tables}; {rows}"))
}

#[track_caller]
fn assert_large_values_follow(transactions: &[&str]) {
    let mut running = large_values();
    for transaction in transactions {
        running.assert_follows(&[&for_each_identity(transaction)]);
    }
}

#[test]
fn an_untouched_large_value_stays() {
    assert_large_values_follow(&[
        "UPDATE $t SET n = n + 1",
        "UPDATE $t SET n = n + 1, body = CASE id WHEN 1 THEN NULL WHEN 2 THEN '' ELSE body END",
        "UPDATE $t SET other = 'short' WHERE id = 3; UPDATE $t SET body = 'short' WHERE id = 4",
    ]);
}

#[test]
fn changes_in_one_batch_merge_column_by_column() {
    assert_large_values_follow(&[
        "INSERT INTO $t VALUES (9, 0, repeat('x', 50000)); UPDATE $t SET n = 1 WHERE id = 9",
        "UPDATE $t SET body = repeat('b', 9000); UPDATE $t SET other = repeat('c', 9000);
         UPDATE $t SET n = 5",
        "DELETE FROM $t WHERE id = 1; INSERT INTO $t VALUES (1, 0, repeat('y', 9000));
         UPDATE $t SET n = 6",
    ]);
}

#[test]
fn a_row_takes_all_its_values_to_a_new_key() {
    assert_large_values_follow(&[
        "UPDATE $t SET id = id + 100",
        "UPDATE $t SET id = 0 WHERE id = 101; UPDATE $t SET id = 101 WHERE id = 102;
         UPDATE $t SET id = 102 WHERE id = 0",
        "DELETE FROM $t WHERE id = 103; UPDATE $t SET id = 103 WHERE id = 104;
         INSERT INTO $t VALUES (104, 0, 'new')",
    ]);
}

#[test]
fn a_key_that_is_stored_out_of_line_still_finds_its_row() {
    let mut running = Running::new(
        "CREATE TABLE t (k text PRIMARY KEY, n int);
         ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
         INSERT INTO t VALUES (repeat('a', 2500), 0), (repeat('b', 2500), 1)",
    );
    running.assert_follows(&[
        "UPDATE t SET n = n + 2",
        "UPDATE t SET k = k || 'c' WHERE n = 2",
        "DELETE FROM t WHERE n = 3",
    ]);
}

#[test]
fn a_key_may_change_to_an_equal_one_that_is_spelled_differently() {
    let mut running = Running::new(
        "CREATE EXTENSION citext;
         CREATE TABLE t (amount numeric, word citext, n int, PRIMARY KEY (amount, word));
         INSERT INTO t VALUES (1.0, 'a', 0), (2, 'b', 0)",
    );
    running.assert_follows(&[
        "UPDATE t SET amount = 1.00 WHERE amount = 1",
        "UPDATE t SET word = upper(word); UPDATE t SET n = 1",
        "DELETE FROM t WHERE amount = 2; INSERT INTO t VALUES (2.000, 'b', 2)",
    ]);
}

#[test]
fn rows_without_a_key_match_through_nulls_and_one_copy_at_a_time() {
    let mut running = Running::new(
        "CREATE TABLE k (a int, b int, amount numeric, note json);
         INSERT INTO k VALUES (1, NULL, 1.0, '{}'), (1, NULL, 1.0, '{}'), (1, NULL, 1.00, '{}'),
           (1, NULL, 1.0, '{ }'), (NULL, NULL, NULL, NULL), (NULL, NULL, NULL, NULL)",
    );
    running.assert_follows(&[
        "UPDATE k SET b = 5 WHERE ctid = '(0,2)'",
        "DELETE FROM k WHERE ctid IN ('(0,3)', '(0,4)', '(0,6)')",
        "UPDATE k SET b = b",
        "INSERT INTO k VALUES (7), (7); DELETE FROM k WHERE a = 7 OR a IS NULL",
    ]);
}

#[test]
fn a_change_to_a_missing_row_stops_the_workflow_until_the_table_is_copied_again() {
    for (key, change) in [
        ("", "UPDATE t SET b = 5"),
        ("PRIMARY KEY", "UPDATE t SET b = 5"),
        ("PRIMARY KEY", "UPDATE t SET a = -a"),
        ("PRIMARY KEY", "DELETE FROM t WHERE a = 17"),
    ] {
        let mut running = Running::new(&format!(
            "CREATE TABLE t (a int {key}, b int); INSERT INTO t VALUES (17, NULL), (18, NULL)"
        ));
        running.tamper(&running.target, "DELETE FROM t WHERE a = 17");
        running.source.execute(change);
        running.assert_stops().says("public.t").says("a=17").says("--recopy");
        running.run("switch", &["--verify"]).exits(1);
        running.resume(&["--recopy", "public.t"]);
        running.assert_follows(&["UPDATE t SET b = 6"]);
    }
}

#[test]
fn a_bulk_load_arrives_once_whenever_the_applier_is_killed() {
    let mut running = Running::new("CREATE TABLE t (n int PRIMARY KEY); CREATE TABLE k (n int)");
    running.stop();
    let mut client = running.source.client();
    let failpoints =
        ["apply.lane.before", "apply.lane.after", "apply.batch.before", "apply.batch.after"];
    for (round, failpoint) in failpoints.into_iter().enumerate() {
        let rows: String = (0..12_500).map(|n| format!("{}\n", n * 4 + round)).collect();
        let mut transaction = client.transaction().unwrap();
        for table in ["t", "k"] {
            let mut copy = transaction.copy_in(&format!("COPY {table} FROM STDIN")).unwrap();
            copy.write_all(rows.as_bytes()).unwrap();
            copy.finish().unwrap();
        }
        transaction.commit().unwrap();
        running.resume_until_killed(failpoint);
    }
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn a_transaction_that_began_before_a_restart_and_commits_after_it_arrives() {
    let mut running = Running::new("CREATE TABLE k (who text)");
    let mut slow = running.source.client();
    slow.batch_execute("BEGIN; INSERT INTO k VALUES ('began first')").unwrap();
    running.assert_follows(&["INSERT INTO k VALUES ('committed first')"]);
    running.worker.kill();
    running.resume(&[]);
    running.catch_up();
    slow.batch_execute("COMMIT").unwrap();
    running.assert_converges();
}

#[test]
fn a_committed_batch_is_not_applied_again() {
    let mut running = Running::new(
        "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE k (n int); INSERT INTO k VALUES (0)",
    );
    running.stop();
    for _ in 0..3 {
        running.source.execute(
            "INSERT INTO t DEFAULT VALUES; UPDATE k SET n = n + 1; INSERT INTO k VALUES (0)",
        );
        running.resume_until_killed("apply.batch.after");
    }
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn work_that_was_rolled_back_never_arrives() {
    let mut running = Running::new("CREATE TABLE k (n int)");
    running.assert_follows(&[
        "BEGIN; INSERT INTO k VALUES (1); ROLLBACK",
        "BEGIN; INSERT INTO k VALUES (2); SAVEPOINT s; TRUNCATE k; INSERT INTO k VALUES (3);
         ROLLBACK TO s; INSERT INTO k VALUES (4); COMMIT",
    ]);
}

#[test]
fn triggers_rules_and_cascades_act_once_in_both_directions() {
    let mut running = Running::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int);
         CREATE TABLE child (id int PRIMARY KEY REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
         CREATE TABLE audit (what text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN INSERT INTO public.audit VALUES (TG_LEVEL || TG_OP); RETURN NULL; END $$;
         CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN NEW.n = NEW.n + 1; RETURN NEW; END $$;
         CREATE TRIGGER each_row AFTER INSERT OR UPDATE OR DELETE ON t
           FOR EACH ROW EXECUTE FUNCTION note();
         CREATE TRIGGER each_statement AFTER UPDATE ON t EXECUTE FUNCTION note();
         CREATE TRIGGER bump BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump();
         CREATE RULE noted AS ON DELETE TO t DO ALSO INSERT INTO audit VALUES ('rule');
         INSERT INTO t SELECT n, 0 FROM generate_series(1, 9) n; INSERT INTO child SELECT id FROM t",
    );
    let change = "UPDATE t SET id = id + 10; DELETE FROM t WHERE id = (SELECT min(id) FROM t);
                  INSERT INTO t VALUES (1, 0)";
    running.assert_follows(&[change, "UPDATE t SET n = 0"]);
    running.switch();
    running.target.execute(change);
    running.assert_converges();
    running.target.execute("TRUNCATE t CASCADE");
    running.assert_converges();
}

#[test]
fn triggers_that_fire_on_replicas_are_refused() {
    for mode in ["ALWAYS", "REPLICA"] {
        let fixture = Fixture::new();
        fixture.source.execute(&format!(
            "CREATE TABLE t (id int PRIMARY KEY);
             CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS
               $$ BEGIN NEW.id = NEW.id + 1; RETURN NEW; END $$;
             CREATE TRIGGER bumping BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION bump();
             ALTER TABLE t ENABLE {mode} TRIGGER bumping"
        ));
        fixture.once("check", &[]).exits(1).says("bumping");
    }
}

#[test]
fn rows_trade_unique_values_without_an_error() {
    for constraint in [
        "ALTER TABLE t ADD UNIQUE (u)",
        "ALTER TABLE t ADD UNIQUE (u) DEFERRABLE",
        "CREATE UNIQUE INDEX ON t (abs(u)) WHERE id > 0",
        "ALTER TABLE t ADD EXCLUDE USING gist (int4range(u, u, '[]') WITH &&)",
    ] {
        let mut running = Running::new(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, u int, body text); {constraint};
             ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
             INSERT INTO t SELECT n, n, repeat(n::text, 5000) FROM generate_series(1, 3) n"
        ));
        let swap = "UPDATE t SET u = u + 10 WHERE id = 1; UPDATE t SET u = 3 - u WHERE id = 2;
                    UPDATE t SET u = 13 - u WHERE id = 1";
        running.assert_follows(&[
            swap,
            swap,
            &[swap; 5].join(";"),
            "UPDATE t SET u = 4 WHERE id = 3; INSERT INTO t VALUES (4, 3)",
            "DELETE FROM t WHERE id = 4; UPDATE t SET u = 3 WHERE id = 1",
            "UPDATE t SET id = 5, u = 5 WHERE id = 3; UPDATE t SET u = 4 WHERE id = 1",
        ]);
    }
}

#[test]
fn a_cast_that_the_user_defined_does_not_alter_streamed_values() {
    let mut running = Running::new(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE FUNCTION guess(text) RETURNS mood LANGUAGE sql IMMUTABLE
           AS $$ SELECT 'sad'::public.mood $$;
         CREATE CAST (text AS mood) WITH FUNCTION guess(text);
         CREATE TABLE t (id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad')",
    );
    running.assert_follows(&["UPDATE t SET m = 'glad'"]);
}
