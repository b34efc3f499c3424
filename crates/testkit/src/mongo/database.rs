//! A test's own database.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

use bson::{Bson, Document, RawDocumentBuf, doc};
use mongodb::error::{Error, ErrorKind, WriteFailure};
use mongodb::sync::Collection;

use super::{Login, Server};
use crate::samples::sample;

/// A database as one user sees it, who is `admin` at first. It goes with its server.
#[derive(Clone)]
pub struct Database {
    server: Server,
    name: String,
    login: Login,
}

impl Database {
    pub(super) fn new(server: Server, name: &str) -> Self {
        Self { server, name: name.to_owned(), login: Login::admin() }
    }

    pub fn as_login(&self, login: Login) -> Self {
        Self { login, ..self.clone() }
    }

    pub fn as_root(&self) -> Self {
        self.as_login(Login::root())
    }

    /// The same database for a new user, who has only these roles in it, such as `readWrite`.
    #[track_caller]
    pub fn as_new_user(&self, roles: &[&str]) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let login = Login { name: format!("app_{}", NEXT.fetch_add(1, Ordering::Relaxed)) };
        let roles = roles.iter().map(|role| doc! { "role": *role, "db": &self.name }.into());
        self.server.create_user(&login, roles.collect());
        self.as_login(login)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// With the password. It has an option already, so that more are appended with `&`.
    pub fn url(&self) -> String {
        self.server.url(&self.login, self.server.port(), &self.name)
    }

    /// The URL through another loopback port, such as a relay's.
    pub fn url_at(&self, port: u16) -> String {
        self.server.url(&self.login, port, &self.name) + "&directConnection=true"
    }

    /// The driver's handle.
    pub fn client(&self) -> mongodb::sync::Database {
        self.server.client_as(&self.login).database(&self.name)
    }

    pub fn collection(&self, name: &str) -> Collection<Document> {
        self.client().collection(name)
    }

    /// Runs a command that must succeed, each of its writes included.
    #[track_caller]
    pub fn command(&self, command: Document) -> Document {
        let name = command.keys().next().cloned().unwrap_or_default();
        let reply = succeed(&name, self.client().run_command(command).run());
        assert!(!reply.contains_key("writeErrors"), "{name} failed: {reply}");
        reply
    }

    #[track_caller]
    pub fn insert(&self, collection: &str, documents: impl IntoIterator<Item = Document>) {
        succeed("insert", self.collection(collection).insert_many(documents).run());
    }

    /// For documents that a [`Document`] cannot hold, and faster.
    #[track_caller]
    pub fn insert_raw(
        &self,
        collection: &str,
        documents: impl IntoIterator<Item = RawDocumentBuf>,
    ) {
        let collection = self.client().collection::<RawDocumentBuf>(collection);
        succeed("insert", collection.insert_many(documents).run());
    }

    /// In the order of `_id`. Like all that follows it is read as `root`, who sees everything.
    #[track_caller]
    pub fn documents(&self, collection: &str) -> Vec<Document> {
        let parse = |raw: RawDocumentBuf| Document::try_from(raw).expect("a valid document");
        self.raw_documents(collection).into_iter().map(parse).collect()
    }

    /// In the order of `_id`, with the bytes that the server holds.
    #[track_caller]
    pub fn raw_documents(&self, collection: &str) -> Vec<RawDocumentBuf> {
        let collection = self.as_root().client().collection::<RawDocumentBuf>(collection);
        let mut cursor = succeed("find", collection.find(doc! {}).sort(doc! { "_id": 1 }).run());
        let mut documents = Vec::new();
        while succeed("getMore", cursor.advance()) {
            documents.push(cursor.current().to_owned());
        }
        documents
    }

    #[track_caller]
    pub fn count(&self, collection: &str) -> u64 {
        succeed("count", self.as_root().collection(collection).count_documents(doc! {}).run())
    }

    /// The collections and views that are neither Segue's nor the server's own, in order.
    pub fn collections(&self) -> Vec<String> {
        let mut names = self.all_collections();
        names.retain(|name| !name.starts_with("_segue") && !name.starts_with("system."));
        names
    }

    fn all_collections(&self) -> Vec<String> {
        let names = self.as_root().client().list_collection_names().run();
        let mut names = succeed("listCollections", names);
        names.sort_unstable();
        names
    }

    /// What `listCollections` says of it: `type`, `options` and more.
    #[track_caller]
    pub fn description(&self, collection: &str) -> Document {
        let command = doc! { "listCollections": 1, "filter": { "name": collection } };
        self.list(command).pop().unwrap_or_else(|| panic!("there is no collection {collection}"))
    }

    /// What `listIndexes` says, in the order of their names.
    #[track_caller]
    pub fn indexes(&self, collection: &str) -> Vec<Document> {
        let mut indexes = self.list(doc! { "listIndexes": collection });
        indexes.sort_by_key(|index| index.get("name").map(Bson::to_string));
        indexes
    }

    #[track_caller]
    fn list(&self, command: Document) -> Vec<Document> {
        let cursor = self.as_root().client().run_cursor_command(command).run();
        succeed("list", succeed("list", cursor).collect())
    }

    /// Describes each of Segue's objects that belongs to this database, as `KIND NAME`.
    pub fn leftovers(&self) -> Vec<String> {
        let mut found = Vec::new();
        for collection in self.list(doc! { "listCollections": 1 }) {
            let name = collection.get_str("name").expect("a name");
            if name.contains("segue") {
                found.push(format!("collection {name}"));
            } else if collection.to_string().contains("segue") {
                found.push(format!("options of {name}"));
            }
        }
        let admin = self.server.database_named("admin");
        let own_name = format!("\"{}\"", self.name);
        for (collection, kind) in [("system.roles", "role"), ("system.users", "user")] {
            for mut object in admin.documents(collection) {
                object.remove("credentials");
                let text = object.to_string();
                if text.contains("segue") && text.contains(&own_name) {
                    found.push(format!("{kind} {}", object.get_str("_id").expect("a name")));
                }
            }
        }
        found
    }

    /// Loads the postcodes into `zips`, and returns their number. `None` without the samples.
    #[must_use]
    pub fn load_zips(&self) -> Option<usize> {
        let lines = fs::read_to_string(sample("mongo-zips/zips.json")?).expect("read the sample");
        let parse = |line| {
            let json: serde_json::Map<_, _> = serde_json::from_str(line).expect("a JSON object");
            Document::try_from(json).expect("Extended JSON")
        };
        self.insert("zips", lines.lines().map(parse));
        Some(lines.lines().count())
    }
}

/// The server's code for a refused command, or for its first refused write.
pub fn error_code(error: &Error) -> Option<i32> {
    match &*error.kind {
        ErrorKind::Command(refusal) => Some(refusal.code),
        ErrorKind::Write(WriteFailure::WriteError(refusal)) => Some(refusal.code),
        ErrorKind::InsertMany(refusals) => Some(refusals.write_errors.as_ref()?.first()?.code),
        _ => None,
    }
}

#[track_caller]
pub(super) fn succeed<T>(what: &str, result: mongodb::error::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}\nin: {what}"),
    }
}
