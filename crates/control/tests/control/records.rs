use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use futures_util::future::join_all;
use segue_control::{Error, Store};
use tempfile::TempDir;

use crate::{new_store, sqlite};

#[tokio::test]
async fn records_outlive_the_store_that_wrote_them() {
    let (folder, store) = new_store().await;
    for (workflow, key, value) in [("b", "spec", 1), ("a", "spec", 2), ("a", "spec", 3)] {
        store.put(workflow, key, &value).await.unwrap();
    }
    store.put("c", "outcome", &4).await.unwrap();
    drop(store);

    let store = Store::open(folder.path().to_str()).await.unwrap();
    assert_eq!(store.get("a", "spec").await.unwrap(), Some(3));
    assert_eq!(store.workflows("spec").await.unwrap(), ["a", "b"]);
    store.delete("a", "spec").await.unwrap();
    store.delete("a", "spec").await.unwrap();
    assert_eq!(store.get::<u8>("a", "spec").await.unwrap(), None);
}

#[tokio::test]
async fn an_unreadable_record_is_not_quoted() {
    let (_folder, store) = new_store().await;
    store.put("shop", "spec", &"postgres://u:secret@h").await.unwrap();
    let error = store.get::<u8>("shop", "spec").await.unwrap_err();
    assert!(error.to_string().contains("spec of shop"));
    assert!(!format!("{error:?}").contains("secret"));
}

#[tokio::test]
async fn everything_created_is_private() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("state/segue");
    let store = Store::open(folder.to_str()).await.unwrap();
    let _lease = store.try_lease("shop").await.unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let files: Vec<_> =
        fs::read_dir(&folder).unwrap().map(|it| mode(&it.unwrap().path())).collect();
    assert_eq!(mode(&folder), 0o700);
    assert_eq!(files, [0o600; 4], "the database, its WAL, its index and the lease's lock");
}

#[tokio::test]
async fn many_can_create_a_store_at_once() {
    for _ in 0..5 {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("new");
        for opened in join_all((0..12).map(|_| Store::open(folder.to_str()))).await {
            assert!(opened.is_ok(), "{opened:?}");
        }
    }
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (folder, _store) = new_store().await;
    sqlite(&folder).pragma_update(None, "user_version", 99).unwrap();
    let error = Store::open(folder.path().to_str()).await.unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 99, .. }), "{error}");
}

#[tokio::test]
async fn unusable_locations_are_explained() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("control.db");
    fs::write(&file, "not a database".repeat(100)).unwrap();
    assert!(matches!(Store::open(file.to_str()).await, Err(Error::NotAFolder { .. })));
    assert!(matches!(Store::open(folder.path().to_str()).await, Err(Error::Damaged { .. })));

    let error = Store::open(Some("etcd://u:secret@host")).await.unwrap_err().to_string();
    assert!(error.starts_with("etcd://") && !error.contains("secret"), "{error}");
}
