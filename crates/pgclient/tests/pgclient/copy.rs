use crate::{connect, value, with_connection};

#[test]
fn a_relay_carries_every_row_in_large_chunks() {
    with_connection(async |mut source, url| {
        let mut target = connect(url).await.unwrap();
        let setup = "CREATE TABLE a AS
                     SELECT n, repeat('x', CASE n WHEN 777 THEN 9000000 ELSE n % 50 END) AS s
                     FROM generate_series(1, 100000) n;
                     CREATE TABLE b (LIKE a)";
        source.batch(setup).await.unwrap();
        source.copy_out("COPY a TO STDOUT").await.unwrap();
        target.copy_in("COPY b FROM STDIN").await.unwrap();
        let (mut chunks, mut rows) = (0, 0);
        while let Some(chunk) = source.copy_read().await.unwrap() {
            target.copy_write(&chunk.data).await.unwrap();
            (chunks, rows) = (chunks + 1, rows + chunk.rows);
        }
        assert_eq!((rows, target.copy_finish().await.unwrap()), (100_000, 100_000));
        assert!(chunks < 20, "{chunks}");
        assert!(source.is_idle() && target.is_idle());
        let missing = "SELECT count(*) FROM (TABLE a EXCEPT TABLE b) missing";
        assert_eq!(value(&mut source, missing).await, "0");
    });
}

#[test]
fn a_failed_read_never_looks_like_the_end() {
    with_connection(async |mut db, _| {
        let sql = "COPY (SELECT 1 / (9 - n) FROM generate_series(1, 9) n) TO STDOUT";
        db.copy_out(sql).await.unwrap();
        assert_eq!(db.copy_read().await.unwrap_err().code(), Some("22012"));
        assert!(db.copy_read().await.is_err());
        assert!(db.copy_out("SELECT 1").await.is_err());
        assert!(db.is_idle());
    });
}

#[test]
fn a_bad_row_is_reported_while_writing_or_at_the_end() {
    with_connection(async |mut db, _| {
        db.copy_in("CREATE TEMP TABLE t (n int); COPY t FROM STDIN").await.unwrap();
        let data = "bad\n".repeat(10_000);
        let error = loop {
            if let Err(error) = db.copy_write(data.as_bytes()).await {
                break error;
            }
        };
        assert_eq!(error.code(), Some("22P02"));

        db.copy_in("CREATE TEMP TABLE t (n int); COPY t FROM STDIN").await.unwrap();
        db.copy_write(b"unfinished").await.unwrap();
        assert_eq!(db.copy_finish().await.unwrap_err().code(), Some("22P02"));
        assert!(db.is_idle());
    });
}
