//! Putting a dump's objects into phases, and making their steps.

use segue_core::{Finding, Phase};

use super::{Builder, indexes};
use crate::dump::text::{split_unquoted, statements, words};
use crate::dump::{Dump, Object};
use crate::planner::plpgsql::{execute, unless_gone};
use crate::planner::roles;
use crate::sql::{join, quote_ident};

impl Builder<'_> {
    pub(super) fn add_objects(&mut self) {
        let dump = self.inputs.dump;
        let phases = phases(dump);
        let mut places: Vec<_> = dump.marked(self.inputs.wanted).map(|(place, _)| place).collect();
        // Grants may take away what the account needs, and the database's may shut it out.
        places.sort_by_key(|&place| {
            (
                dump.objects[dump.root(place)].kind() == "DATABASE",
                dump.objects[place].kind() == "ACL",
            )
        });
        for phase in [Phase::Tables, Phase::Indexes, Phase::Constraints] {
            for &place in &places {
                let object = &dump.objects[place];
                if phases[place] == Phase::Indexes {
                    let indexes::Split { build, finish } = indexes::split(object);
                    match phase {
                        Phase::Indexes => self.add_definition(place, phase, &build),
                        Phase::Constraints if !finish.is_empty() => {
                            self.makers[place] = Some(self.push(self.task(place, phase, finish)));
                        }
                        _ => {}
                    }
                } else if phases[place] == phase {
                    self.add_object(place, phase);
                }
            }
        }
    }

    fn add_object(&mut self, place: usize, phase: Phase) {
        let Dump { objects } = self.inputs.dump;
        let object = &objects[place];
        if matches!(object.kind(), "ACL" | "DEFAULT ACL")
            || object.host.is_some_and(|host| objects[host].is_built_in())
        {
            return self.add_statements(place, phase);
        }
        if !object.is_built_in() {
            self.add_definition(place, phase, &for_version(object, self.inputs.target.version));
        }
        self.add_owner(place, phase);
    }

    fn add_definition(&mut self, place: usize, phase: Phase, sql: &str) {
        let dump = self.inputs.dump;
        let object = &dump.objects[place];
        let mut sql = sql.to_owned();
        let access_method = object.entry.access_method.as_deref();
        let settings = [
            ("default_tablespace", self.tablespace(object)),
            ("default_table_access_method", access_method.filter(|m| !["", "heap"].contains(m))),
        ];
        for (setting, value) in settings {
            if let Some(value) = value.map(quote_ident) {
                sql =
                    format!("SET LOCAL {setting} = {value}; {sql} SET LOCAL {setting} TO DEFAULT;");
            }
        }
        let mut task = self.task(place, phase, sql);
        task.needs.extend(self.makers_of(&roles::named_by(object)));
        task.step.undo = drop_statement(dump, place);
        self.makers[place] = Some(self.push(task));
    }

    fn tablespace<'o>(&mut self, object: &'o Object) -> Option<&'o str> {
        let tablespace = object.entry.tablespace.as_deref().filter(|name| !name.is_empty())?;
        if self.inputs.target_tablespaces.contains(tablespace) {
            return Some(tablespace);
        }
        let id = format!("tablespace:{tablespace}");
        if self.script.findings.iter().all(|finding| finding.id != id) {
            let (name, account) =
                (quote_ident(tablespace), quote_ident(&self.inputs.target.account));
            self.script.findings.push(Finding::choice(
                id,
                format!("{} is in tablespace {name}, which the target does not offer", object.name),
                format!(
                    "on the target: CREATE TABLESPACE {name} LOCATION '...'; \
                     GRANT CREATE ON TABLESPACE {name} TO {account};"
                ),
                "use the target's default tablespace",
            ));
        }
        None
    }
}

fn phases(dump: &Dump) -> Vec<Phase> {
    let mut phases = vec![Phase::Tables; dump.objects.len()];
    for (place, object) in dump.objects.iter().enumerate() {
        let root = &dump.objects[dump.root(place)];
        let mut later_needs =
            object.needs.iter().filter(|&&needed| phases[needed] != Phase::Tables);
        // Of the constraints, those that have an index have a tablespace.
        let is_index = |object: &Object| {
            matches!(object.kind(), "INDEX" | "CONSTRAINT") && object.entry.tablespace.is_some()
        };
        phases[place] = if is_index(object)
            && holds_rows(root)
            && later_needs.clone().all(|&needed| is_index(&dump.objects[needed]))
        {
            Phase::Indexes
        } else if object.entry.after_rows
            || later_needs.next().is_some()
            || root.kind() == "DATABASE"
            // An owner may have given up the right to insert.
            || (object.kind() == "ACL" && root.kind() == "TABLE")
        {
            Phase::Constraints
        } else {
            Phase::Tables
        };
    }
    phases
}

fn holds_rows(object: &Object) -> bool {
    let partitions =
        |statement| split_unquoted(statement, '\n').any(|line| line.starts_with("PARTITION BY "));
    object.kind() == "TABLE" && !statements(&object.entry.sql).next().is_some_and(partitions)
}

/// Drops the object if it is there. `None` if it may as well vanish with its host.
pub fn drop_statement(dump: &Dump, place: usize) -> Option<String> {
    let object = &dump.objects[place];
    let drop = object.entry.drop.trim_end().strip_suffix(';')?;
    let needs_function = || object.needs.iter().any(|&n| dump.objects[n].kind() == "FUNCTION");
    let needed = match object.kind() {
        _ if object.is_built_in() => false,
        "CONSTRAINT" | "PUBLICATION TABLE" => false,
        "INDEX" => needs_function(),
        // A partition's copy of a trigger is only switched on or off.
        "TRIGGER" => object.entry.sql.starts_with("CREATE "),
        _ => true,
    };
    needed.then(|| unless_gone(&execute(drop.strip_suffix(" CASCADE").unwrap_or(drop))))
}

/// Leaves out what means nothing to an older server.
fn for_version(object: &Object, version: u32) -> String {
    let sql = &object.entry.sql;
    match object.kind() {
        "TYPE" if version < 14 && sql.contains(" AS RANGE (") => {
            let options = sql.split(",\n    ").map(|option| {
                match option.strip_prefix("multirange_type_name = ") {
                    Some(rest) => rest.find('\n').map_or("", |end| &rest[end..]).to_owned(),
                    None => format!(",\n    {option}"),
                }
            });
            options.collect::<String>().trim_start_matches([',', '\n', ' ']).to_owned()
        }
        "TABLE" | "MATERIALIZED VIEW" if version < 14 && sql.contains(" SET COMPRESSION ") => {
            let kept = statements(sql).filter(|s| !words(s).contains(&"COMPRESSION"));
            join(kept, ";\n") + ";"
        }
        _ => sql.clone(),
    }
}
