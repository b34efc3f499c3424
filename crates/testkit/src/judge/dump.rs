//! A schema dump, split into its objects.

use super::SegueObjects;
use crate::database::{Database, Role};
use crate::process::run;

pub(super) struct Object {
    /// Such as `actor last_updated; Type: TRIGGER; Schema: public`.
    pub(super) title: String,
    pub(super) definition: String,
}

/// The objects in the order that restores them, after one for the dump's own settings.
pub(super) fn dump(database: &Database, segue_objects: SegueObjects) -> Vec<Object> {
    let mut command = database.program(Role::Superuser, "pg_dump");
    command.args(["--schema-only", "--encoding=UTF8"]);
    // Constants in definitions are printed by these, which a database may have set.
    command.env("PGOPTIONS", "-c TimeZone=UTC -c bytea_output=hex");
    if segue_objects == SegueObjects::Compare {
        return split(&run(&mut command));
    }
    let mut objects = split(&run(command.arg("--exclude-schema=_segue")));
    objects.retain(|object| !is_segues(&object.title));
    // Segue changes these while it streams, and has to restore them by the end.
    for object in &mut objects {
        let statements = object.definition.split("\n\n");
        let kept: Vec<_> = statements.filter(|it| !it.contains(" REPLICA IDENTITY ")).collect();
        object.definition = kept.join("\n\n");
    }
    objects
}

/// Only pg_dump's own remarks are dropped. Comments within a function's body are kept.
fn split(dump: &str) -> Vec<Object> {
    const TRAILER: &str = "\n--\n-- PostgreSQL database dump complete\n";
    let body = dump.rsplit_once(TRAILER).expect("a complete dump").0;
    let mut parts = body.split("\n--\n-- Name: ");

    let preamble = parts.next().unwrap_or_default().lines();
    // Older servers know fewer timeouts.
    let is_setting = |line: &&str| line.starts_with("SET ") || line.starts_with("SELECT ");
    let settings: Vec<_> =
        preamble.filter(is_setting).filter(|it| !it.contains("_timeout")).collect();
    let mut objects = vec![Object { title: "preamble".into(), definition: settings.join("\n") }];
    for part in parts {
        let (heading, definition) = part.split_once("\n--\n").expect("an object's heading");
        // The definition names the owner too.
        let title = heading.rsplit_once("; Owner: ").map_or(heading, |(title, _)| title);
        objects.push(Object { title: title.into(), definition: definition.trim().into() });
    }
    objects
}

fn is_segues(title: &str) -> bool {
    let Some((name, rest)) = title.split_once("; Type: ") else { return false };
    let (kind, own_name) = match rest.split(';').next().unwrap_or_default() {
        "COMMENT" => name.split_once(' ').unwrap_or_default(),
        "TRIGGER" => ("TRIGGER", name.rsplit(' ').next().unwrap_or_default()),
        kind => (kind, name),
    };
    (kind == "TRIGGER" || kind.starts_with("PUBLICATION"))
        && (own_name.starts_with("_segue") || own_name.starts_with("segue_"))
}
