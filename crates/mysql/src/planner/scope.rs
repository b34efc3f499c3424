//! Which programs move with the selected tables, and which cross the selection.

use std::collections::BTreeSet;

use segue_core::Finding;

use super::program::Program;
use crate::MySql;
use crate::sql::table_name;

pub const CROSSING_FIX: &str = "select the tables on both sides of it, or drop it on the source";

/// All of a database's programs and tables, selected or not.
pub struct Scope<'a> {
    pub db: &'a MySql,
    pub programs: &'a [Program],
    pub tables: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    /// The programs that move, and a finding for each that ties what moves to what stays.
    pub fn cut(&self) -> (Vec<Program>, Vec<Finding>) {
        let (mut roots, mut findings) = (Vec::new(), Vec::new());
        let loose = self.db.selects_loose_objects();
        for program in self.programs {
            let (moving, staying): (Vec<_>, Vec<_>) =
                self.tables_of(program).into_iter().partition(|table| self.db.selects(table));
            let wanted = match (program.kind.as_str(), &program.table) {
                (_, Some(table)) => self.db.selects(table),
                ("VIEW", _) if loose && moving.is_empty() && !staying.is_empty() => continue,
                ("VIEW", _) => self.db.selects(&program.name) || (!loose && !moving.is_empty()),
                ("EVENT", _) => loose,
                _ => {
                    roots.extend(loose.then_some(program));
                    continue;
                }
            };
            match (wanted, moving.first(), staying.first()) {
                (true, _, None) => roots.push(program),
                (true, _, Some(table)) => {
                    findings.push(crossing(program, table, "stays", "leave it out of the target"));
                }
                (false, Some(table), _) if !program.is_named() => {
                    let consequence = "leave it on the source, where it fails after the switch";
                    findings.push(crossing(program, table, "moves", consequence));
                }
                (false, ..) => {}
            }
        }
        let mut moving: BTreeSet<_> = roots.iter().map(|program| program.label()).collect();
        for root in roots.into_iter().filter(|_| !loose) {
            moving.extend(self.used_by(root).into_iter().map(Program::label));
        }
        let moves = self.programs.iter().filter(|program| moving.contains(&program.label()));
        (moves.cloned().collect(), findings)
    }

    /// The tables that a program uses, itself or through others.
    pub fn tables_of(&self, program: &'a Program) -> Vec<&'a str> {
        let used = self.used_by(program);
        let is_used =
            |table: &&str| used.iter().any(|it| it.mentions.contains(&table.to_lowercase()));
        self.tables.iter().copied().filter(is_used).collect()
    }

    /// With the program itself.
    fn used_by(&self, program: &'a Program) -> Vec<&'a Program> {
        let (mut used, mut next) = (vec![program], 0);
        while let Some(user) = used.get(next).copied() {
            let is_new = |it: &&Program| {
                it.is_named()
                    && user.mentions.contains(&it.name.to_lowercase())
                    && !used.iter().any(|known| std::ptr::eq(*known, *it))
            };
            let found: Vec<_> = self.programs.iter().filter(is_new).collect();
            used.extend(found);
            next += 1;
        }
        used
    }
}

fn crossing(program: &Program, table: &str, fate: &str, consequence: &str) -> Finding {
    let message = format!("{} uses {}, which {fate}", program.label(), table_name(table));
    let id = format!("crossing:{}", table_name(&program.name));
    Finding::choice(id, message, CROSSING_FIX, consequence)
}
