//! Switch and recovery as a pure state machine. The driver and the model checker both run it.
//!
//! Every change of a fence is a compare-and-set, and no state ever comes back. So to decide an
//! attempt whose outcome is unknown, it is enough to write to the side that was to be opened.

use segue_core::{Direction, FenceState, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Action {
    Read(Role),
    /// Starts a change. It holds writers and other changes until it is committed or dropped.
    Begin {
        role: Role,
        expected: FenceState,
        next: FenceState,
    },
    /// Brings the other side level with this one, whose writers are held.
    CatchUp(Role),
    Commit(Role),
    /// This side takes writes, and the other does not.
    Done(Role),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reply {
    Fence(FenceState),
    Done,
    /// Refused, timed out or lost; a commit may have happened, or may still. The driver drops all
    /// changes that are begun and not committed.
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    ReadSource,
    ReadTarget,
    BeginClose,
    CatchUp,
    BeginOpen,
    CommitClose,
    /// The point of no return.
    CommitOpen,
    /// Undoing our own attempt, for which the other side need not be reachable.
    ReadForUndo,
    BeginVoid,
    CommitVoid,
    BeginReopen,
    CommitReopen,
    Done,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Machine {
    stage: Stage,
    /// Cleared once the attempt has begun: whatever follows is recovery.
    wanted: Option<Direction>,
    /// The side that takes writes, or last did.
    writable: Role,
    seen: [FenceState; 2],
    /// The states of `writable` that prove that only our unfinished attempt has touched it.
    undoable: Option<[FenceState; 2]>,
    attempt: u64,
}

impl Machine {
    /// Finds the writable side, reopening one if both are closed, and then moves the writes if
    /// they are not where `wanted` leads. Attempts from `first_attempt` up must be this run's alone.
    pub fn new(wanted: Option<Direction>, first_attempt: u64) -> Self {
        Self {
            stage: Stage::ReadSource,
            wanted,
            writable: Role::Source,
            seen: [FenceState { version: 0, attempt: 0, open: false }; 2],
            undoable: None,
            attempt: first_attempt,
        }
    }

    pub fn action(&self) -> Action {
        let (writable, other) = (self.writable, self.writable.other());
        let version = self.seen(writable).version;
        match self.stage {
            Stage::ReadSource => Action::Read(Role::Source),
            Stage::ReadTarget => Action::Read(Role::Target),
            Stage::ReadForUndo => Action::Read(writable),
            Stage::BeginClose => self.begin(writable, version, false),
            Stage::CatchUp => Action::CatchUp(writable),
            Stage::BeginOpen => self.begin(other, version + 1, true),
            Stage::BeginVoid => self.begin(other, self.seen(other).version, false),
            Stage::BeginReopen => self.begin(writable, version, true),
            Stage::CommitClose | Stage::CommitReopen => Action::Commit(writable),
            Stage::CommitOpen | Stage::CommitVoid => Action::Commit(other),
            Stage::Done => Action::Done(writable),
        }
    }

    pub fn advance(&mut self, reply: Reply) {
        if let (Action::Read(role), Reply::Fence(state)) = (self.action(), reply) {
            self.seen[role as usize] = state;
        }
        self.stage =
            if reply == Reply::Failed { self.after_failure() } else { self.after_success() };
    }

    #[cfg(test)]
    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    fn after_success(&mut self) -> Stage {
        match self.stage {
            Stage::ReadSource => Stage::ReadTarget,
            Stage::ReadTarget => self.decide(),
            Stage::BeginClose => Stage::CatchUp,
            Stage::CatchUp => Stage::BeginOpen,
            Stage::BeginOpen => Stage::CommitClose,
            Stage::CommitClose => Stage::CommitOpen,
            Stage::CommitOpen => {
                self.writable = self.writable.other();
                Stage::Done
            }
            // Even if it still reads as open, our commit may be on its way and must be voided.
            Stage::ReadForUndo if self.may_undo() => Stage::BeginReopen,
            Stage::ReadForUndo => {
                self.undoable = None;
                Stage::ReadSource
            }
            Stage::BeginVoid => Stage::CommitVoid,
            Stage::CommitVoid => Stage::BeginReopen,
            Stage::BeginReopen => Stage::CommitReopen,
            Stage::CommitReopen | Stage::Done => Stage::Done,
        }
    }

    fn after_failure(&mut self) -> Stage {
        if self.stage == Stage::CommitClose {
            let before = self.seen(self.writable);
            self.undoable =
                Some([before, FenceState { attempt: self.attempt, open: false, ..before }]);
        }
        self.attempt += 1;
        match self.stage {
            // Nothing was committed, and dropping the changes has undone them.
            Stage::BeginClose | Stage::CatchUp | Stage::BeginOpen | Stage::Done => Stage::Done,
            _ if self.undoable.is_some() => Stage::ReadForUndo,
            _ => Stage::ReadSource,
        }
    }

    fn decide(&mut self) -> Stage {
        let [source, target] = self.seen;
        self.writable = if source.version > target.version { Role::Source } else { Role::Target };
        if !self.seen(self.writable).open {
            self.wanted = None;
            return Stage::BeginVoid;
        }
        match self.wanted.take() {
            Some(direction) if direction.from() == self.writable => Stage::BeginClose,
            _ => Stage::Done,
        }
    }

    fn may_undo(&self) -> bool {
        self.undoable.is_some_and(|states| states.contains(&self.seen(self.writable)))
    }

    fn seen(&self, role: Role) -> FenceState {
        self.seen[role as usize]
    }

    fn begin(&self, role: Role, version: u64, open: bool) -> Action {
        let next = FenceState { version, attempt: self.attempt, open };
        Action::Begin { role, expected: self.seen(role), next }
    }
}
