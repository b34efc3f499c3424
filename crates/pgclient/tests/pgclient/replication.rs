use segue_pgclient::{Connection, ReplicationReader, Result};

use crate::{config, with_connection};

async fn read_until(reader: &mut ReplicationReader, wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
    loop {
        while let Some(payload) = reader.next()? {
            if wanted(payload) {
                return Ok(());
            }
        }
        reader.fill().await?;
    }
}

#[test]
fn a_stream_carries_changes_and_feedback_until_it_is_terminated() {
    with_connection(async |mut db, url| {
        db.batch("CREATE TABLE t (s text); CREATE PUBLICATION p FOR TABLE t").await.unwrap();
        let startup = [("replication", "database")];
        let mut stream = Connection::connect(&config(url), &startup).await.unwrap();
        stream.batch("CREATE_REPLICATION_SLOT s TEMPORARY LOGICAL pgoutput").await.unwrap();
        let terminate = format!("SELECT pg_terminate_backend({})", stream.backend_pid());
        let start =
            "START_REPLICATION SLOT s LOGICAL 0/0 (proto_version '1', publication_names 'p')";
        let (mut reader, mut writer) = stream.copy_both(start).await.unwrap();

        db.batch("INSERT INTO t VALUES (repeat('x', 3000000) || 'end')").await.unwrap();
        read_until(&mut reader, |it| it.len() > 3_000_000 && it.ends_with(b"end")).await.unwrap();

        // A status update that asks for a keepalive in return.
        let status = [&b"r"[..], &[0; 32], &[1]].concat();
        let writing = tokio::spawn(async move { writer.send(&status).await });
        read_until(&mut reader, |payload| payload.starts_with(b"k")).await.unwrap();
        writing.await.unwrap().unwrap();

        db.batch(&terminate).await.unwrap();
        assert_eq!(read_until(&mut reader, |_| false).await.unwrap_err().code(), Some("57P01"));
    });
}
