//! Privileges, and what is said of the database itself.

use segue_core::{Phase, Step};

use super::{Builder, Stake, Task};
use crate::dump::text::{statements, words};
use crate::dump::{Dump, Object, SETTING};
use crate::planner::plpgsql::{block, execute, execute_on_database, unless_gone};
use crate::planner::roles::named_in;
use crate::sql::join;

pub const PUBLIC_ACL: &str = "ACL ON SCHEMA public";
pub const DATABASE_ACL: &str = "ACL ON DATABASE";

impl Builder<'_> {
    /// Adds grants, or a comment or setting of the database or of `public`.
    pub(super) fn add_statements(&mut self, place: usize, phase: Phase) {
        let inputs = self.inputs;
        let object = &inputs.dump.objects[place];
        let outlives_undo = object.host.is_none_or(|host| inputs.dump.objects[host].is_built_in());
        let all: Vec<String> = statements(&object.entry.sql)
            .filter_map(|statement| for_version(statement, inputs.target.version))
            .collect();
        // A role that cannot be created takes only its own grants with it.
        let names_new_role = all.iter().any(|s| !self.makers_of(&named_in(s)).is_empty());
        let separable = names_new_role && !all.iter().any(|s| s.starts_with("SET "));
        let guard = ownership_guard(&object.name);
        for group in all.chunks(if separable { 1 } else { all.len().max(1) }) {
            let commands = join(group.iter().map(|statement| command(statement)), " ");
            let mut task = self.task(place, phase, block(&format!("BEGIN {guard} {commands} END")));
            if object.name == PUBLIC_ACL {
                task.stake = public_grants(&format!("{};", group.join("; ")));
            }
            for statement in group {
                let roles = named_in(statement);
                task.needs.extend(self.makers_of(&roles));
                let grantors = roles.iter().filter(|_| statement.starts_with("SET "));
                task.needs.extend(grantors.flat_map(|grantor| self.acting_as(grantor)));
            }
            if let ("DEFAULT ACL", Some(owner)) = (object.kind(), &object.entry.owner) {
                task.needs.extend(self.acting_as(owner));
            }
            task.step.undo = outlives_undo.then(|| self.undo(object, group));
            self.push(task);
        }
    }

    /// Before version 15 anyone may create in `public`. A dump does not say when that is not so.
    pub(super) fn close_public_schema(&mut self) {
        let is_open = |dump: &Dump| {
            let acl = dump.objects.iter().find(|object| object.name == PUBLIC_ACL);
            acl.is_some_and(|acl| acl.entry.sql.contains("GRANT ALL ON SCHEMA public TO PUBLIC"))
        };
        if !is_open(self.inputs.target_dump) || is_open(self.inputs.dump) {
            return;
        }
        let revoke = "REVOKE CREATE ON SCHEMA public FROM PUBLIC;";
        let step = Step {
            phase: Phase::Constraints,
            label: PUBLIC_ACL.to_owned(),
            sql: block(&format!("BEGIN {} {revoke} END", ownership_guard(PUBLIC_ACL))),
            undo: Some("GRANT CREATE ON SCHEMA public TO PUBLIC".to_owned()),
            table: None,
        };
        self.push(Task { step, stake: public_grants(revoke), needs: Vec::new(), root: None });
    }

    /// Takes the statements back, then says again what the target had said.
    fn undo(&self, object: &Object, group: &[String]) -> String {
        let before = self.inputs.target_dump.objects.iter().find(|other| other.name == object.name);
        let before = before.into_iter().flat_map(|before| statements(&before.entry.sql));
        let inverses = group.iter().rev().filter_map(|statement| inverse(object.kind(), statement));
        let commands = inverses.map(|s| command(&s)).chain(before.map(command));
        unless_gone(&join(commands, " "))
    }
}

fn public_grants(statements: &str) -> Stake {
    let remedy = format!("on the target, as a superuser: {statements}");
    Stake::Detail { id: "public-grants".to_owned(), remedy }
}

/// Where the account is no owner but has some right, a grant only warns and does nothing.
fn ownership_guard(object: &str) -> String {
    let owner = match object {
        PUBLIC_ACL => "nspowner FROM pg_namespace WHERE nspname = 'public'",
        DATABASE_ACL => "datdba FROM pg_database WHERE datname = current_database()",
        _ => return String::new(),
    };
    format!(
        "IF NOT pg_has_role((SELECT {owner}), 'USAGE') THEN
           RAISE insufficient_privilege USING MESSAGE = 'only its owner may grant on it';
         END IF;"
    )
}

/// The statement as a PL/pgSQL command that works in whichever database runs it.
fn command(statement: &str) -> String {
    let words = words(statement);
    match (&words[..], words.iter().position(|word| *word == "DATABASE")) {
        (["SET", "SESSION", "AUTHORIZATION", role], _) => {
            execute(&format!("SET LOCAL ROLE {role}"))
        }
        (["RESET", "SESSION", "AUTHORIZATION"], _) => execute("RESET ROLE"),
        (_, Some(at)) => execute_on_database(&words[..=at].join(" "), &words[at + 2..].join(" ")),
        _ => execute(statement),
    }
}

fn inverse(kind: &str, statement: &str) -> Option<String> {
    let words = words(statement.trim_end_matches(" WITH GRANT OPTION"));
    let until = |keyword| words.split(|word| *word == keyword).next().map(|start| start.join(" "));
    let opposite = |word: &&str| match *word {
        "GRANT" => "REVOKE".to_owned(),
        "REVOKE" => "GRANT".to_owned(),
        "TO" => "FROM".to_owned(),
        "FROM" => "TO".to_owned(),
        other => other.to_owned(),
    };
    match kind {
        "ACL" | "DEFAULT ACL" if words.contains(&"AUTHORIZATION") => None,
        "ACL" | "DEFAULT ACL" => Some(join(words.iter().map(opposite), " ")),
        SETTING if words.contains(&"SET") => Some(format!("{} TO DEFAULT", until("TO")?)),
        SETTING if words.contains(&"LIMIT") => Some(format!("{} = -1", until("=")?)),
        SETTING => Some(format!("{} = false", until("=")?)),
        _ => Some(format!("{} IS NULL", until("IS")?)),
    }
}

/// Before 17 there is no MAINTAIN privilege: only owners may do what it allows.
fn for_version(statement: &str, version: u32) -> Option<String> {
    let Some((privileges, rest)) = statement.split_once(" ON ").filter(|_| version < 17) else {
        return Some(statement.to_owned());
    };
    let privileges = privileges.replace(",MAINTAIN", "").replace(" MAINTAIN,", " ");
    (!privileges.ends_with(" MAINTAIN")).then(|| format!("{privileges} ON {rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_have_inverses() {
        let grant = "GRANT ALL ON SCHEMA public TO \"a TO b\" WITH GRANT OPTION";
        assert_eq!(inverse("ACL", grant).unwrap(), "REVOKE ALL ON SCHEMA public FROM \"a TO b\"");
        let setting = inverse(SETTING, "ALTER DATABASE d SET search_path TO 'a', 'b'");
        assert_eq!(setting.unwrap(), "ALTER DATABASE d SET search_path TO DEFAULT");
    }

    #[test]
    fn older_servers_get_no_maintain() {
        let older = |statement| for_version(statement, 16);
        assert_eq!(older("GRANT SELECT,MAINTAIN ON t TO r").unwrap(), "GRANT SELECT ON t TO r");
        assert_eq!(older("GRANT MAINTAIN,UPDATE ON t TO r").unwrap(), "GRANT UPDATE ON t TO r");
        assert_eq!(older("GRANT MAINTAIN ON t TO r"), None);
    }
}
