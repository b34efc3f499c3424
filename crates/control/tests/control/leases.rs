use std::{env, process::Stdio, time::Duration};

use futures_util::future::join_all;
use segue_control::Store;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::{new_store, sqlite, within_seconds};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[tokio::test]
async fn one_of_many_contenders_wins() {
    let (folder, store) = new_store().await;
    let contend = async || {
        Store::open(folder.path().to_str()).await.unwrap().try_lease("shop").await.unwrap()
    };
    let leases = join_all((0..12).map(|_| contend())).await;
    assert_eq!(leases.iter().flatten().count(), 1);
    assert_eq!(store.holder("shop").await.unwrap().unwrap().pid, std::process::id());
    assert!(store.try_lease("other").await.unwrap().is_some());
}

#[tokio::test]
async fn a_released_or_dropped_lease_is_free_at_once() {
    let (_folder, store) = new_store().await;
    store.try_lease("shop").await.unwrap().unwrap().release().await;
    assert_eq!(store.holder("shop").await.unwrap(), None);
    drop(store.try_lease("shop").await.unwrap().unwrap());
    assert_eq!(store.holder("shop").await.unwrap(), None);
}

#[tokio::test]
async fn an_expired_lease_is_taken_and_its_holder_is_told() {
    let (folder, store) = new_store().await;
    let frozen = store.try_lease("shop").await.unwrap().unwrap();
    sqlite(&folder).execute("UPDATE leases SET expires_unix_ms = 0", []).unwrap();
    let _successor = store.try_lease("shop").await.unwrap().unwrap();
    let holder = store.holder("shop").await.unwrap().unwrap();

    within_seconds(10, frozen.lost()).await;
    frozen.release().await;
    assert_eq!(store.holder("shop").await.unwrap(), Some(holder));
}

#[tokio::test]
async fn an_expired_lease_that_nobody_took_is_renewed() {
    let (folder, store) = new_store().await;
    let _lease = store.try_lease("shop").await.unwrap().unwrap();
    let holder = store.holder("shop").await.unwrap();
    sqlite(&folder).execute("UPDATE leases SET expires_unix_ms = 0", []).unwrap();
    within_seconds(10, async {
        while store.holder("shop").await.unwrap().is_none() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
    .await;
    assert_eq!(store.holder("shop").await.unwrap(), holder);
}

/// Runs itself as the holder, which starts a child that outlives it.
#[tokio::test]
async fn a_killed_holder_is_replaced_at_once() {
    const FOLDER_VARIABLE: &str = "SEGUE_TEST_HOLD_LEASE_IN";
    if let Ok(folder) = env::var(FOLDER_VARIABLE) {
        let store = Store::open(Some(&folder)).await.unwrap();
        let _lease = store.try_lease("shop").await.unwrap().unwrap();
        Command::new("cat").stdout(std::io::stderr()).status().await.unwrap();
        return;
    }
    let (folder, store) = new_store().await;
    let mut holder = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", "leases::a_killed_holder_is_replaced_at_once"])
        .env(FOLDER_VARIABLE, folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The echo shows that the child runs, and it ends when this pipe closes.
    let mut child_input = holder.stdin.take().unwrap();
    child_input.write_all(b"!").await.unwrap();
    assert_eq!(within_seconds(30, holder.stderr.as_mut().unwrap().read_u8()).await.unwrap(), b'!');
    assert_eq!(store.holder("shop").await.unwrap().map(|it| it.pid), holder.id());
    assert!(store.try_lease("shop").await.unwrap().is_none());

    holder.kill().await.unwrap();
    assert!(store.try_lease("shop").await.unwrap().is_some());
}
