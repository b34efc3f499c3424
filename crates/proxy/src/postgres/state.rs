//! What a session has built up on a server: reading it from one, and restoring it on another.
//!
//! Statements say only what to ask about. The server then gives the values, which spares us from
//! following transactions, savepoints and errors.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use segue_wire::protocol::frontend::{Parse, Target};

use super::End;
use super::link::{Link, Prepared};
use super::script::{Row, Script, text};
use super::statement::{Name, Statement};
use crate::sql::Effects;

const MAX_SETTING_NAMES: usize = 1_000;

/// Names and values in the client's encoding, in the order in which they must be set.
pub type Settings = Arc<Vec<(Vec<u8>, Vec<u8>)>>;

const BUILT_IN_SETTINGS: &str = "\
    SELECT 'setting', name, pg_catalog.current_setting(name) FROM pg_catalog.pg_show_all_settings()
    WHERE source = 'session' AND name NOT LIKE 'transaction%'
    UNION ALL SELECT 'setting', name, pg_catalog.current_setting(name)
    FROM (VALUES ('session_authorization', $1), ('role', 'none')) AS initial (name, value)
    WHERE pg_catalog.current_setting(name) <> value";
/// `pg_settings` omits these.
const CUSTOM_SETTINGS: &str = "\
    SELECT 'setting', name, value
    FROM pg_catalog.unnest(pg_catalog.string_to_array($1, ' ')) AS name,
        pg_catalog.current_setting(name, true) AS value
    WHERE value IS NOT NULL";
const CHANNELS: &str = "SELECT 'channel', pg_catalog.pg_listening_channels()";
const PINS: &str = "\
    SELECT 'pin', 'temporary ' || pg_catalog.pg_describe_object(classid, objid, 0)
    FROM pg_catalog.pg_depend
    WHERE refclassid = 2615::pg_catalog.oid AND refobjid = pg_catalog.pg_my_temp_schema()
    UNION ALL SELECT 'pin', 'advisory lock ' || (classid::int8 << 32 | objid::int8)::text
    FROM pg_catalog.pg_lock_status() WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()
    UNION ALL SELECT 'pin', 'held cursor ' || name FROM pg_catalog.pg_cursor() WHERE is_holdable
    UNION ALL SELECT 'prepared', name FROM pg_catalog.pg_prepared_statement() WHERE from_sql";
const SET: &str = "SELECT pg_catalog.set_config($1, $2, false)";
/// Routines also name settings that this user may read but not set.
const SET_IF_DIFFERENT: &str = "\
    SELECT pg_catalog.set_config($1, $2, false)
    WHERE pg_catalog.current_setting($1, true) IS DISTINCT FROM $2";
/// Keeps `DEALLOCATE` working for a statement whose tables are not on this server.
const STAND_IN: &str = "SELECT 'the proxy could not prepare this statement again'::text::int";

/// The state that moves with a session.
#[derive(Clone, Default)]
pub struct Portable {
    pub settings: Settings,
    pub channels: Vec<Vec<u8>>,
    pub statements: HashMap<Name, Arc<Statement>>,
}

/// What has happened since [`Portable`] was last read from the server.
#[derive(Default)]
pub struct Watch {
    custom_names: BTreeSet<String>,
    has_built_in: bool,
    pub settings_changed: bool,
    pub listening_changed: bool,
    /// A setting has a name that we cannot ask about.
    pub has_unnamed_setting: bool,
}

impl Watch {
    pub fn note(&mut self, effects: &Effects) {
        self.has_unnamed_setting &= !effects.resets_settings;
        self.has_unnamed_setting |= effects.computes_setting;
        self.settings_changed |= effects.keeps_settings;
        self.listening_changed |= effects.changes_listening;
        effects.settings.iter().for_each(|name| self.note_setting(name));
    }

    pub fn note_reported(&mut self) {
        (self.has_built_in, self.settings_changed) = (true, true);
    }

    pub fn note_setting(&mut self, name: &str) {
        if !name.contains('.') {
            self.has_built_in = true;
        } else if !self.custom_names.contains(name) {
            if self.custom_names.len() < MAX_SETTING_NAMES {
                self.custom_names.insert(name.to_owned());
            } else {
                self.has_unnamed_setting = true;
            }
        }
    }
}

impl Portable {
    /// Brings this up to date from the connection that the session has been using.
    pub async fn read(
        &mut self,
        link: &mut Link,
        watch: &mut Watch,
        user: &str,
        with_pins: bool,
    ) -> Result<(), End> {
        let has_run = link.pins.is_none();
        let routines = &link.catalog.routines().settings;
        let read_pins = with_pins && has_run;
        let read_settings = watch.settings_changed || has_run && !routines.is_empty();
        // For a listener this also collects the notifications that are still on their way.
        let read_channels =
            watch.listening_changed || read_pins || with_pins && !self.channels.is_empty();

        let mut script = Script::default();
        if read_settings {
            routines.iter().for_each(|name| watch.note_setting(name));
            if watch.has_built_in {
                script.query(BUILT_IN_SETTINGS, &[user.as_bytes()]);
            }
            let names = Vec::from_iter(watch.custom_names.iter().map(String::as_str)).join(" ");
            if !names.is_empty() {
                script.query(CUSTOM_SETTINGS, &[names.as_bytes()]);
            }
        }
        if read_channels {
            script.query(CHANNELS, &[]);
        }
        if read_pins {
            script.query(PINS, &[]);
        }
        if script.bytes.is_empty() {
            return Ok(());
        }
        let rows = link.ask(&mut script, false).await?;

        if read_settings {
            let settings = of_kind(&rows, "setting").map(|row| (row[1].clone(), row[2].clone()));
            let mut settings: Vec<_> = settings.collect();
            settings.sort_by_key(|(name, _)| match name.as_slice() {
                b"client_encoding" => 0,
                // These may take away the right to set the others.
                b"session_authorization" => 2,
                b"role" => 3,
                _ => 1,
            });
            self.settings = Arc::new(settings);
            link.settings = self.settings.clone();
        }
        if read_channels {
            self.channels = of_kind(&rows, "channel").map(|row| row[1].clone()).collect();
            link.channels = self.channels.clone();
        }
        if read_pins {
            link.pins = Some(pins(link, &rows));
        }
        (watch.settings_changed, watch.listening_changed) = (false, false);
        Ok(())
    }

    /// Makes `link` match, in one round trip if everything can be prepared, or none if it does already.
    pub async fn restore(&self, link: &mut Link) -> Result<(), End> {
        let mut script = Script::default();
        self.write_settings(link, &mut script);
        self.write_channels(link, &mut script);
        link.prepared.retain(|name, _| {
            let is_wanted = self.statements.contains_key(name);
            if !is_wanted {
                script.close(Target::Statement(name));
            }
            is_wanted
        });
        // The unnamed statement is usually replaced before it is used again, so it waits until it is.
        let missing: Vec<_> = (self.statements.values())
            .filter(|statement| match link.prepared.get(&statement.name) {
                Some(Prepared::Statement(id) | Prepared::StandIn(id)) => *id != statement.id,
                _ => true,
            })
            .filter(|statement| !statement.name.is_empty())
            .collect();
        if script.bytes.is_empty() && missing.is_empty() {
            return Ok(());
        }
        script.sync();
        for statement in &missing {
            script.close(Target::Statement(&statement.name));
            if statement.from_sql {
                script.query(statement.sql().text, &[]);
            } else {
                statement.encode(link.catalog.types(), &mut script.bytes);
            }
            script.sync();
        }

        let mut answers = link.run(&script).await?.into_iter();
        if let Some(Err(error)) = answers.next() {
            let message =
                format!("cannot restore this session on its new server: {}", error.message);
            return Err(End::fatal(&error.code, message));
        }
        (link.settings, link.channels) = (self.settings.clone(), self.channels.clone());
        let mut stand_ins = Script::default();
        for (statement, answer) in missing.into_iter().zip(answers) {
            let prepared = if answer.is_ok() {
                Prepared::Statement(statement.id)
            } else {
                let stand_in =
                    Parse { name: &statement.name, sql: STAND_IN.as_bytes(), types: Vec::new() };
                stand_in.encode(&mut stand_ins.bytes);
                stand_ins.sync();
                Prepared::StandIn(statement.id)
            };
            link.prepared.insert(statement.name.clone(), prepared);
        }
        link.run(&stand_ins).await.map(drop)
    }

    fn write_settings(&self, link: &Link, script: &mut Script) {
        if link.settings == self.settings {
            return;
        }
        if !link.settings.is_empty() {
            for reset in ["RESET SESSION AUTHORIZATION", "RESET ROLE", "RESET ALL"] {
                script.query(reset, &[]);
            }
        }
        for (name, value) in self.settings.iter() {
            script.query(if name.contains(&b'.') { SET_IF_DIFFERENT } else { SET }, &[name, value]);
        }
    }

    fn write_channels(&self, link: &Link, script: &mut Script) {
        let commands = [
            ("UNLISTEN", &link.channels, &self.channels),
            ("LISTEN", &self.channels, &link.channels),
        ];
        for (command, channels, except) in commands {
            for channel in channels.iter().filter(|channel| !except.contains(channel)) {
                let escaped =
                    Vec::from_iter(channel.split(|&byte| byte == b'"')).join(&b"\"\""[..]);
                script.query([command.as_bytes(), b" \"", &escaped, b"\""].concat(), &[]);
            }
        }
    }
}

/// What the session has on this server that cannot move.
pub async fn read_pins(link: &mut Link) -> Result<Vec<String>, End> {
    if link.pins.is_none() {
        let rows = link.ask(Script::default().query(PINS, &[]), false).await?;
        link.pins = Some(pins(link, &rows));
    }
    Ok(link.pins.clone().unwrap_or_default())
}

fn pins(link: &Link, rows: &[Row]) -> Vec<String> {
    let unseen = of_kind(rows, "prepared").filter(|row| !link.prepared.contains_key(&row[1][..]));
    let unseen = unseen.map(|row| format!("statement {}, which a routine prepared", text(&row[1])));
    of_kind(rows, "pin").map(|row| text(&row[1])).chain(unseen).collect()
}

fn of_kind<'a>(rows: &'a [Row], kind: &'a str) -> impl Iterator<Item = &'a Row> {
    rows.iter().filter(move |row| row[0] == kind.as_bytes())
}
