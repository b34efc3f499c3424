//! A session's last statements, which warm its next server's caches before the pause.
//!
//! A new server process takes milliseconds over its first statements, and after a switch all of
//! them would do so at once.

use segue_wire::protocol::frontend::{Parse, Target};

use crate::postgres::script::{OWN_NAME, Script};

const KEPT: usize = 8;
const MAX_BYTES: usize = 512;
/// `EXPLAIN` plans these, and runs nothing.
const PLANNABLE: [&[u8]; 4] = [b"select", b"insert", b"update", b"delete"];

#[derive(Default)]
pub struct Recent {
    texts: [Vec<u8>; KEPT],
    next: usize,
}

impl Recent {
    pub fn note(&mut self, sql: &[u8]) {
        let verb = sql.trim_ascii_start().get(..6).unwrap_or_default();
        if sql.len() <= MAX_BYTES && PLANNABLE.iter().any(|it| verb.eq_ignore_ascii_case(it)) {
            sql.clone_into(&mut self.texts[self.next]);
            self.next = (self.next + 1) % KEPT;
        }
    }

    /// Any of its groups may fail.
    pub fn rehearsal(&self) -> Script {
        let mut script = Script::default();
        // This loads the language of the fence's trigger.
        script.query("DO 'BEGIN PERFORM 1; END'", &[]).sync();
        for text in self.texts.iter().filter(|text| !text.is_empty()) {
            if text.contains(&b'$') {
                script.close(Target::Statement(OWN_NAME));
                Parse { name: OWN_NAME, sql: text, types: Vec::new() }.encode(&mut script.bytes);
            } else {
                script.query([b"EXPLAIN ", &text[..]].concat(), &[]);
            }
            script.sync();
        }
        script.close(Target::Statement(OWN_NAME)).sync();
        script
    }
}
