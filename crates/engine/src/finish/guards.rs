//! Whether a workflow may end, and what that would drop.

use segue_core::{Error, FenceRecord, Finding, Result, Role};

use super::CompleteOptions;
use crate::Workflow;
use crate::load::steps::begun;
use crate::retry::{LOST_SIDE, patiently};
use crate::state::{self, Setup, TableLoad, TableRecord};
use crate::workflow::fence;

impl Workflow {
    /// `None` also if the database is gone.
    pub(super) async fn fence_if_any(&self, role: Role) -> Result<Option<FenceRecord>> {
        let database = &**self.database(role);
        let record = if database.exists().await? { self.fence_record(role).await? } else { None };
        let other = self.database(role.other()).client_url();
        match record {
            // Our name may since have been used for another pair of databases.
            Some(FenceRecord { peer, pairing, .. })
                if peer != other && self.pairing().await.ok().as_ref() != Some(&pairing) =>
            {
                let name = &self.name;
                Err(Error::failed(format!("workflow {name} on the {role} now belongs with {peer}"))
                    .hint("end it through the control store that it was started with"))
            }
            record => Ok(record),
        }
    }

    /// Whether a source that was gone at `complete` is back, with all its helper objects.
    pub async fn owes_source(&self) -> bool {
        self.fence_if_any(Role::Source).await.is_ok_and(|it| it.is_some_and(|it| !it.completed))
    }

    /// Tables that have appeared on the source since the switch, and that nothing has carried.
    pub async fn strays(&self) -> Result<Vec<Finding>> {
        if self.fence_if_any(Role::Source).await?.is_none_or(|record| record.completed)
            || self.source.is_read_only().await?
        {
            return Ok(Vec::new());
        }
        let (tables, mut findings) = (patiently(|| self.source.tables()).await?, Vec::new());
        for table in fence(&*self.source)?.unenclosed(&tables).await? {
            if self.source.has_rows(table).await? {
                findings.push(Finding::choice(
                    format!("stray:{}", table.name),
                    format!("{} on the source has rows, and is not part of the move", table.name),
                    "carry its rows to the target yourself, and drop it",
                    "leave it on the source",
                ));
            }
        }
        Ok(findings)
    }

    pub async fn may_complete(&self, options: CompleteOptions, resumed: bool) -> Result<()> {
        let name = &self.name;
        if options.drop_source && self.source.is_read_only().await? {
            return Err(Error::failed("Segue's account can only read the source")
                .hint("complete without --drop-source"));
        }
        let source = match options.source_gone {
            true => None,
            false => self
                .fence_if_any(Role::Source)
                .await
                .map_err(|error| error.hint("if the source is gone for good, add --source-gone"))?,
        };
        let target = self.fence_if_any(Role::Target).await?;
        let switched = match (&source, &target) {
            (_, Some(target)) => target.state.open,
            (Some(source), None) => source.completed || resumed,
            // Either all is cleaned up, or nothing was ever set up.
            (None, None) => resumed,
        };
        if !switched {
            return Err(Error::failed(
                "the target does not take writes, so the move is not complete",
            )
            .hint(format!("segue switch {name}, or give up with segue abort {name}")));
        }
        Ok(())
    }

    pub async fn may_abort(&self, keep_data: bool) -> Result<()> {
        let lost = |error: Error| if error.hint.is_some() { error } else { error.hint(LOST_SIDE) };
        let source = self.fence_if_any(Role::Source).await.map_err(lost)?;
        if source.as_ref().is_some_and(|source| source.state.open) {
            return Ok(());
        }
        let target = match self.fence_if_any(Role::Target).await {
            Err(_) if source.is_none() => None,
            target => target.map_err(lost)?,
        };
        if source.as_ref().is_some_and(|source| !source.completed) && target.is_none() {
            let name = &self.name;
            return Err(Error::failed(
                "the source is closed, and the target has left the workflow",
            )
            .hint(format!("if the target takes writes: segue complete {name}; {LOST_SIDE}")));
        }
        // The source was opened by hand and freed, and now its lost target is back.
        if keep_data && source.is_none() && self.source.exists().await? {
            return Ok(());
        }
        if source.is_some_and(|source| source.completed) || target.is_some_and(|t| t.state.open) {
            let name = &self.name;
            return Err(Error::failed("the target takes writes, which aborting would lose").hint(
                format!("go back first with segue reverse {name}, or segue complete {name}"),
            ));
        }
        Ok(())
    }

    /// What `complete --drop-source` would drop. Only tables behind this workflow's fence are ours
    /// to drop: once they are gone or renamed, their names may be in use again.
    pub async fn complete_drops(&self) -> Result<Vec<String>> {
        if self.fence_if_any(Role::Source).await?.is_none() {
            return Ok(Vec::new());
        }
        if !self.selection.is_everything() && self.source.epoch().await?.is_none() {
            return Err(Error::failed(
                "the source's tables left the workflow when it was completed",
            )
            .hint("drop them by hand"));
        }
        // A worker may be changing the closed side's helper objects just now.
        let steps = patiently(|| self.planner.drop_source_steps()).await?;
        Ok(steps.into_iter().map(|step| step.label).collect())
    }

    /// What `abort` would drop or empty on the target.
    pub async fn abort_drops(&self) -> Result<Vec<String>> {
        let target = &*self.target;
        if !target.exists().await? {
            return Ok(Vec::new());
        }
        let done = begun(target).await?;
        let created =
            done.into_iter().filter(|(_, step)| step.undo.is_some()).map(|(_, step)| step.label);
        let filled = (filled_tables(self).await?.into_iter())
            .map(|t| format!("the rows of {}", self.mapping.target_name(&t.name)));
        let database = state::one::<Setup>(target).await?.filter(|setup| setup.created_target);
        Ok(created
            .chain(filled)
            .chain(database.map(|_| "the database, if that empties it".into()))
            .collect())
    }
}

/// Tables that the user supplied and Segue has written to.
pub async fn filled_tables(workflow: &Workflow) -> Result<Vec<TableRecord>> {
    let target = &*workflow.target;
    let mut tables = state::all::<TableRecord>(target).await?;
    // Until a move has found them empty behind the fence, any rows in them are the user's.
    let began = !state::all::<state::ChunkDone>(target).await?.is_empty()
        || tables.iter().any(|table| !matches!(table.load, TableLoad::Pending));
    tables.retain(|table| began && !table.created);
    Ok(tables)
}
