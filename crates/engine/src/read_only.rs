//! A source that Segue can only read has no fence, and no way back. So its writes move once, and
//! what its fence would say follows from the target's.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use segue_core::{
    Database, Epoch, Fence, FenceChange, FenceRecord, FenceState, FenceTimeouts, Result, Role,
    Table,
};

use crate::Workflow;
use crate::workflow::fence;

/// What this process's switches have made of the missing fence. A source that seems closed makes
/// recovery void an opening that may still be on its way. A new process needs none of it, because
/// it takes the target over first.
#[derive(Clone, Default)]
pub struct UnstoredFence(Arc<Mutex<Option<FenceState>>>);

#[derive(Clone)]
pub struct AbsentFence {
    target: Arc<dyn Database>,
    state: UnstoredFence,
}

impl Workflow {
    /// `None` if that side can keep a fence of its own.
    pub(crate) async fn absent_fence(&self, role: Role) -> Result<Option<AbsentFence>> {
        let is_absent = role == Role::Source && self.source.is_read_only().await?;
        let (target, state) = (self.target.clone(), self.unstored_fence.clone());
        Ok(is_absent.then_some(AbsentFence { target, state }))
    }

    pub(crate) async fn fence_record(&self, role: Role) -> Result<Option<FenceRecord>> {
        match self.absent_fence(role).await? {
            Some(absent) => absent.read().await,
            None => fence(&**self.database(role))?.read().await,
        }
    }
}

#[async_trait]
impl Fence for AbsentFence {
    async fn read(&self) -> Result<Option<FenceRecord>> {
        if !self.target.exists().await? {
            return Ok(None);
        }
        let Some(theirs) = fence(&*self.target)?.read().await? else { return Ok(None) };
        let first = FenceState { version: 1, attempt: 0, open: !theirs.state.open };
        let changed = *self.state.0.lock().unwrap_or_else(PoisonError::into_inner);
        let state = changed.filter(|_| !theirs.state.open).unwrap_or(first);
        let peer = self.target.client_url();
        Ok(Some(FenceRecord { role: Role::Source, peer, state, opened_at: None, ..theirs }))
    }

    async fn create(&self, _: Epoch, _: &FenceRecord) -> Result<()> {
        Ok(())
    }

    async fn enclose(&self, _: Epoch, _: &[Table]) -> Result<()> {
        Ok(())
    }

    async fn unenclosed<'a>(&self, _: &'a [Table]) -> Result<Vec<&'a Table>> {
        Ok(Vec::new())
    }

    async fn change(
        &self,
        _: Epoch,
        _: &FenceRecord,
        next: &FenceRecord,
        _: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>> {
        Ok(Some(Box::new(Change(self.state.clone(), next.state))))
    }

    async fn leak(&self) -> Result<Option<String>> {
        Ok(Some("Segue's account can only read there".to_owned()))
    }

    async fn open_writers(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn remove(&self) -> Result<()> {
        Ok(())
    }
}

struct Change(UnstoredFence, FenceState);

#[async_trait]
impl FenceChange for Change {
    async fn commit(self: Box<Self>) -> Result<()> {
        let Self(UnstoredFence(state), next) = *self;
        *state.lock().unwrap_or_else(PoisonError::into_inner) = Some(next);
        Ok(())
    }
}
