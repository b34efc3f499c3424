//! What stops a move before it begins.

use segue_testkit::mongo::bson::doc;

use super::{between, mongo};

#[test]
fn every_problem_is_named_at_once_and_nothing_changes() {
    let fixture = mongo();
    let (source, target) = (&fixture.source, &fixture.target);
    source.command(doc! { "create": "log", "capped": true, "size": 4096 });
    source.command(doc! { "create": "weather", "timeseries": { "timeField": "at" } });
    source.insert("system.js", [doc! { "_id": "twice", "value": 2 }]);
    for collection in ["filled", "words", "fine"] {
        source.insert(collection, [doc! { "_id": "a" }]);
    }
    target.insert("filled", [doc! {}]);
    target.command(doc! { "create": "words", "collation": { "locale": "en", "strength": 1 } });
    (fixture.once("check", &[]).exits(1))
        .says("--exclude-tables log")
        .says("weather is a time series")
        .says("--accept stored-functions")
        .says("filled already holds documents")
        .says("has another collation");
    fixture.once("copy", &["--tables", "Fine"]).exits(1).says("did you mean fine?");
    assert_eq!(target.collections(), ["filled", "words"]);
    assert_eq!([source.leftovers(), target.leftovers()].concat(), [""; 0]);
    fixture.once("copy", &["--tables", "fine"]).ok();
    assert_eq!(target.documents("fine"), source.documents("fine"));
}

#[test]
fn a_wrong_url_or_account_is_explained_without_the_password() {
    let mut fixture = mongo();
    fixture.once("check", &[]).exits(1).says("has no collections");
    fixture.source.insert("notes", [doc! {}]);

    let weak =
        between(fixture.source.as_new_user(&["read"]), fixture.target.as_new_user(&["readWrite"]));
    weak.once("copy", &[]).exits(1).says("lacks bypassDocumentValidation").says("dbAdmin");

    fixture.to = fixture.from.clone();
    fixture.once("check", &[]).exits(1).says("the same database");
    fixture.to = fixture.from.replace('@', "sesame@");
    let refused = fixture.once("check", &[]).exits(1).says("check the user and the password");
    assert!(![refused.stdout, refused.stderr].concat().contains("sesame"));
    fixture.to = fixture.from.replace(fixture.source.name(), "");
    fixture.once("check", &[]).exits(2).says("names no database");
    fixture.to = fixture.target.url() + "&tls=true&serverSelectionTimeoutMS=300";
    fixture.once("check", &[]).exits(1).says("cannot reach the target");
}
