//! The locks that the triggers for cascades take, and those that they must not.

use segue_testkit::eventually;
use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::{Account, Flavour, assert_same_rows, run_all};

use super::binlog::assert_never_copied_again;
use super::{MySqlFixture, mariadb, mysql};

/// Runs `delete` after `first`, and once it waits, the `rest` of that transaction.
fn race(it: &MySqlFixture, level: &str, first: &str, delete: &str, rest: &str) {
    let level = format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}");
    let (mut writer, mut deleter) = (it.source.client(), it.source.client());
    let mut watcher = it.source.client_as(Account::Root);
    let thread = format!("thread id {},", deleter.connection_id());
    run_all(&mut writer, &format!("{level}; BEGIN; {first}")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| run_all(&mut deleter, &format!("{level}; {delete}")).unwrap());
        eventually("the delete waits", || {
            let (_, _, status): (String, String, String) =
                watcher.query_first("SHOW ENGINE INNODB STATUS").unwrap().unwrap();
            let mut transactions = status.split("---TRANSACTION").skip(1);
            transactions.any(|it| it.contains("LOCK WAIT") && it.contains(&thread))
        });
        run_all(&mut writer, &format!("{rest}; COMMIT")).unwrap();
    });
}

fn rows_cannot_slip_into_a_cascade(it: &MySqlFixture) {
    let child = |name: &str, parent: &str| {
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, up int, code int UNIQUE, n int,
               FOREIGN KEY (up) REFERENCES {parent} ON DELETE CASCADE);"
        )
    };
    let children =
        [("c", "p (id)"), ("g", "c (id)"), ("by_code", "c (code)"), ("tree", "tree (id)")];
    it.source.execute(&format!(
        "CREATE TABLE p (id int PRIMARY KEY); {}
         INSERT INTO p VALUES (1), (2), (3), (4), (5); INSERT INTO c SELECT id, id, id, 0 FROM p;
         INSERT INTO tree (id, up) VALUES (1, NULL), (2, 1)",
        children.map(|(name, parent)| child(name, parent)).concat()
    ));
    let mut worker = it.stream(&[]);
    for (table, up, delete) in [
        ("g", 1, "DELETE FROM p WHERE id = 1"),
        ("g", 2, "DELETE p FROM p JOIN c ON up = p.id WHERE p.id = 2"),
        ("by_code", 3, "DELETE FROM p WHERE id = 3"),
        ("by_code", 4, "DELETE FROM c WHERE id = 4"),
        ("tree", 2, "DELETE FROM tree WHERE id = 1"),
    ] {
        // The second row sorts before the one that the delete would wait at.
        let insert = |id: u32| format!("INSERT INTO {table} (id, up) VALUES ({}, {up})", id + up);
        race(it, "READ COMMITTED", &insert(50), delete, &insert(10));
    }
    // MariaDB deadlocks here without any trigger.
    if it.source.server().flavour() != Flavour::MariaDb {
        let (insert, update) =
            ("INSERT INTO g (id, up) VALUES (9, 5)", "UPDATE c SET n = 1 WHERE id = 5");
        race(it, "REPEATABLE READ", insert, "DELETE FROM p WHERE id = 5", update);
    }

    let mut locker = it.source.client();
    run_all(&mut locker, "LOCK TABLES tree WRITE").unwrap();
    it.source.execute("SET lock_wait_timeout = 5; DELETE FROM p");
    drop(locker);

    it.wait_on(&mut worker);
    assert_same_rows(&it.source, &it.target);
    assert_never_copied_again(&worker);
}

#[test]
fn rows_cannot_slip_into_a_cascade_on_mysql() {
    rows_cannot_slip_into_a_cascade(&mysql());
}

#[test]
fn rows_cannot_slip_into_a_cascade_on_mariadb() {
    mariadb().iter().for_each(rows_cannot_slip_into_a_cascade);
}
