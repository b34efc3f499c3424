use segue_control::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{new_store, sqlite, within_seconds};

#[tokio::test]
async fn a_request_gets_many_replies_and_then_an_end() {
    let (_folder, store) = new_store().await;
    let lease = store.try_lease("shop").await.unwrap().unwrap();
    let holder = store.holder("shop").await.unwrap().unwrap();
    let mut replies = holder.call(&"two\nlines").await.unwrap();
    let (request, mut responder) = lease.accept::<String>().await.unwrap();
    assert_eq!(request, "two\nlines");

    let large = "x".repeat(3 << 20);
    let sent = large.clone();
    tokio::spawn(async move {
        responder.send(&1).await.unwrap();
        responder.send(&sent).await.unwrap();
    });
    assert_eq!(replies.next().await.unwrap(), Some(1));
    assert!(replies.next().await.unwrap() == Some(large.clone()));
    assert_eq!(replies.next::<u8>().await.unwrap(), None);
    assert!(matches!(holder.call(&large).await, Err(Error::TooLarge { .. })));
}

#[tokio::test]
async fn each_side_notices_when_the_other_goes() {
    let (_folder, store) = new_store().await;
    let lease = store.try_lease("shop").await.unwrap().unwrap();
    let holder = store.holder("shop").await.unwrap().unwrap();
    let replies = holder.call(&1).await.unwrap();
    let (_, mut responder) = lease.accept::<u8>().await.unwrap();
    drop(replies);
    within_seconds(10, responder.closed()).await;

    let mut unanswered = holder.call(&2).await.unwrap();
    lease.release().await;
    assert_eq!(within_seconds(10, unanswered.next::<u8>()).await.unwrap(), None);
}

#[tokio::test]
async fn bad_callers_are_hung_up_on_and_delay_nobody() {
    let (folder, store) = new_store().await;
    let lease = store.try_lease("shop").await.unwrap().unwrap();
    let (address, token): (String, String) = sqlite(&folder)
        .query_row("SELECT address, token FROM leases", [], |row| row.try_into())
        .unwrap();
    let accepted = tokio::spawn(async move { lease.accept::<String>().await.unwrap().0 });

    let _silent = TcpStream::connect(&address).await.unwrap();
    for message in [
        format!("{}\n\"wrong token\"\n", "0".repeat(token.len())),
        "\n\"no token\"\n".to_owned(),
        "garbage".repeat(100),
        format!("{token}\nnot JSON\n"),
        format!("{token}\n\"{}\"\n", "x".repeat(1 << 20)),
    ] {
        let mut stream = TcpStream::connect(&address).await.unwrap();
        // The holder may hang up before it has read everything.
        let _ = stream.write_all(message.as_bytes()).await;
        assert!(within_seconds(4, stream.read_u8()).await.is_err());
    }
    let _replies = store.holder("shop").await.unwrap().unwrap().call(&"good").await.unwrap();
    assert_eq!(within_seconds(4, accepted).await.unwrap(), "good");
}
