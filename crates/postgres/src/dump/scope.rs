//! Which of a dump's objects go along with a selection of tables.

use std::collections::BTreeSet;

use segue_core::{Selection, TableName};

use super::Dump;
use crate::catalog::Relation;

/// Kinds that serve a database as a whole, and so stay when only listed tables move.
const DATABASE_WIDE: [&str; 3] = ["EVENT TRIGGER", "FOREIGN TABLE", "PUBLICATION"];

impl Dump {
    /// For each object, whether it moves. `relations` are all of the database's tables.
    pub fn scope(&self, selection: &Selection, relations: &[Relation]) -> Vec<bool> {
        let mut moves: Vec<bool> = self.helpers().into_iter().map(|helper| !helper).collect();
        if selection.is_everything() {
            return moves;
        }
        let selected = relations.iter().filter(|relation| selection.includes(relation.lineage()));
        let selected: BTreeSet<&TableName> = selected.map(|relation| &relation.name).collect();
        let users = self.sequence_users();
        let is_selected = |place: usize| selected.contains(&self.objects[place].relation_name());
        // Tables and the sequences that they use are decided here, whatever they need.
        let mut decided = vec![false; moves.len()];
        for (place, object) in self.objects.iter().enumerate() {
            moves[place] &= match object.kind() {
                "DATABASE" => false,
                "TABLE" => {
                    decided[place] = true;
                    is_selected(place)
                }
                "SEQUENCE" if users[place].is_empty() => !selection.lists_tables(),
                "SEQUENCE" if !self.is_identity(place) => {
                    decided[place] = true;
                    users[place].iter().copied().any(is_selected)
                }
                kind => !(selection.lists_tables() && DATABASE_WIDE.contains(&kind)),
            };
        }
        let stays = moves.iter().map(|moves| !moves).collect();
        let stays = self.spread(stays, |place| !decided[place]);
        stays.into_iter().map(|stays| !stays).collect()
    }

    /// For each sequence, the tables that own it or take defaults from it.
    pub fn sequence_users(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.objects.len()];
        for (place, object) in self.objects.iter().enumerate() {
            let root = self.root(place);
            if self.objects[root].kind() == "TABLE" {
                for &sequence in object.needs.iter().chain([&place]) {
                    if self.objects[sequence].kind() == "SEQUENCE" {
                        users[sequence].push(root);
                    }
                }
            }
        }
        users
    }

    fn is_identity(&self, sequence: usize) -> bool {
        self.objects[sequence].entry.drop.is_empty()
    }
}
