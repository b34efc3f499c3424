use segue_testkit::mongo::bson::{Document, doc};
use segue_testkit::mongo::{Database, NEWEST, OLDEST, error_code};

use super::{Fenced, Rows, TestDatabase};
use crate::mongo::{admin_url, fenceable};

const INVALID: i32 = 121;
const UNAUTHORIZED: i32 = 13;

conformance!(Database);

impl TestDatabase for Database {
    const VALUE: &str = "document";

    fn pair() -> (Self, Self) {
        (fenceable(OLDEST), fenceable(NEWEST))
    }

    fn url(&self) -> String {
        admin_url(self)
    }

    fn create_table(&self, table: &str) {
        self.command(doc! { "create": table });
    }

    fn put(&self, table: &str, rows: &Rows) -> Result<(), Fenced> {
        let mut session = self.server().client_as(self.login()).start_session().run().unwrap();
        session.start_transaction().run().unwrap();
        let upsert = |(key, value): (&i64, &String)| {
            doc! { "q": { "_id": key }, "u": { "$set": { "value": value } }, "upsert": true }
        };
        let command = doc! { "update": table, "updates": Vec::from_iter(rows.iter().map(upsert)) };
        let reply = self.client().run_command(command).session(&mut session).run().unwrap();
        if let Ok(refusals) = reply.get_array("writeErrors") {
            let code = refusals[0].as_document().and_then(|it| it.get_i32("code").ok());
            assert_eq!(code, Some(INVALID), "a write failed: {reply}");
            return Err(Fenced);
        }
        session.commit_transaction().run().unwrap();
        Ok(())
    }

    fn delete(&self, table: &str, key: i64) -> Result<(), Fenced> {
        match self.collection(table).delete_one(doc! { "_id": key }).run() {
            Ok(_) => Ok(()),
            Err(error) if error_code(&error) == Some(UNAUTHORIZED) => Err(Fenced),
            Err(error) => panic!("a delete failed: {error}"),
        }
    }

    /// The fence does not yet know of a new user.
    fn corrupt(&self, _: &str, table: &str, key: i64) {
        let collection = self.as_new_user(&["dbOwner"]).collection(table);
        let update =
            collection.update_one(doc! { "_id": key }, doc! { "$set": { "value": "corrupt" } });
        update.bypass_document_validation(true).run().unwrap();
    }

    fn rows(&self, table: &str) -> Option<Rows> {
        self.collections().iter().find(|name| *name == table)?;
        let row =
            |it: &Document| (it.get_i64("_id").unwrap(), it.get_str("value").unwrap().to_owned());
        Some(self.documents(table).iter().map(row).collect())
    }

    fn leftovers(&self) -> Vec<String> {
        Database::leftovers(self)
    }
}
