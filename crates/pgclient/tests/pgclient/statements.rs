use std::time::Duration;

use segue_pgclient::{Connection, Error, Param, quote_ident, quote_literal};
use tokio::time::{sleep, timeout};

use crate::{connect, value, with_connection};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[test]
fn results_and_errors_carry_what_the_server_said() {
    with_connection(async |mut db, _| {
        let sql = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); TABLE t";
        let outcomes = db.batch(sql).await.unwrap();
        let counts: Vec<_> = outcomes.iter().map(|it| (it.affected, it.rows.len())).collect();
        assert_eq!(counts, [(0, 0), (2, 0), (2, 2)]);

        let failed = db.query("INSERT INTO t VALUES ($1::int)", &["1"]).await;
        let Err(Error::Server(error)) = failed else { panic!("{failed:?}") };
        assert_eq!((&*error.code, error.constraint.as_deref()), ("23505", Some("t_pkey")));
        assert!(db.query_one("TABLE t", &[]).await.is_err());
        assert!(db.batch("SELECT '\0'").await.is_err());
        assert!(db.is_idle());

        let odd = "a'b\\c\"d";
        let sql = format!("SELECT {} AS {}", quote_literal(odd), quote_ident(odd));
        assert_eq!(value(&mut db, &sql).await, odd);
    });
}

#[test]
fn a_failed_pipeline_can_be_repeated() {
    with_connection(async |mut db, _| {
        db.batch("CREATE TABLE t (n int)").await.unwrap();
        let mut attempt = async |divisor, data: &[u8]| {
            db.queue("SELECT 1 / $1::int, $2::text", &[Param::Text(divisor), Param::Null]);
            db.queue_copy_in("COPY t FROM STDIN", data);
            db.queue("SELECT sum(n) + $1::int2 FROM t", &[Param::Binary(&[0, 10])]);
            db.sync().await
        };
        assert_eq!(attempt("0", b"1\n").await.unwrap_err().code(), Some("22012"));
        assert_eq!(attempt("1", b"1\nx\n").await.unwrap_err().code(), Some("22P02"));
        let outcomes = attempt("1", b"1\n2\n").await.unwrap();
        assert_eq!(outcomes[0].rows[0].get(1), None);
        assert_eq!((outcomes[1].affected, outcomes[2].rows[0].text(0)), (2, "13"));
    });
}

#[test]
fn the_statement_cache_is_bounded_and_survives_a_discard() {
    with_connection(async |mut db, _| {
        let prepared = "SELECT count(*) FROM pg_prepared_statements";
        (0..4_100).for_each(|number| db.queue(&format!("SELECT {number}"), &[]));
        assert_eq!(db.sync().await.unwrap()[4_099].rows[0].text(0), "4099");
        assert_eq!(value(&mut db, prepared).await, "4000");
        for _ in 0..2 {
            db.queue("SELECT 0", &[]);
            db.sync().await.unwrap();
            assert_eq!(value(&mut db, prepared).await, "1");
            db.batch("DISCARD ALL").await.unwrap();
        }
    });
}

pub async fn echo_more_than_the_sockets_hold(db: &mut Connection) {
    let text = "x".repeat(1 << 20);
    (0..40).for_each(|_| db.queue("SELECT $1::text", &[Param::Text(&text)]));
    let outcomes = db.sync().await.unwrap();
    assert_eq!(outcomes.iter().filter(|it| it.rows[0].text(0) == text).count(), 40);
}

#[test]
fn a_large_pipeline_does_not_deadlock() {
    with_connection(async |mut db, _| echo_more_than_the_sockets_hold(&mut db).await);
}

pub async fn cancel_a_sleep(db: &mut Connection) {
    let canceller = db.canceller();
    // A request that arrives before the statement starts has no effect.
    let cancelling = async {
        loop {
            sleep(POLL_INTERVAL).await;
            canceller.cancel().await;
        }
    };
    let result = tokio::select! {
        result = db.batch("SELECT pg_sleep(50)") => result,
        never = cancelling => never,
    };
    assert_eq!(result.unwrap_err().code(), Some("57014"));
}

#[test]
fn a_statement_can_be_cancelled() {
    with_connection(async |mut db, _| cancel_a_sleep(&mut db).await);
}

#[test]
fn only_a_clean_connection_is_idle() {
    with_connection(async |mut db, _| {
        db.queue("BEGIN", &[]);
        assert!(!db.is_idle());
        db.sync().await.unwrap();
        assert!(!db.is_idle());
        db.batch("COMMIT").await.unwrap();
        assert!(db.is_idle());
        assert!(timeout(POLL_INTERVAL, db.batch("SELECT pg_sleep(1)")).await.is_err());
        assert!(matches!(db.batch("SELECT 1").await, Err(Error::Io(_))));
        assert!(!db.is_idle());
    });
}

#[test]
fn a_terminated_session_reports_why() {
    with_connection(async |mut db, url| {
        for padding in [0, 20 << 20] {
            let mut victim = connect(url).await.unwrap();
            let terminate = format!("SELECT pg_terminate_backend({}, 30000)", victim.backend_pid());
            db.batch(&terminate).await.unwrap();
            assert!(!victim.is_idle());
            let error = victim.batch(&" ".repeat(padding)).await.unwrap_err();
            assert_eq!(error.code(), Some("57P01"), "{error}");
        }
    });
}

#[test]
fn connections_can_move_between_threads() {
    with_connection(async |_, url| {
        let url = url.to_owned();
        let task = tokio::spawn(async move { connect(&url).await?.query("SELECT", &[]).await });
        assert_eq!(task.await.unwrap().unwrap().len(), 1);
    });
}
