//! Checks [`Machine`] against every order of crashes, lost and late requests, application writes
//! and the steps of a stalled twin, up to a bound on the number of faults.

use segue_core::{Direction, FenceState, Role};
use stateright::{Checker, Model, Property};

use super::machine::{Action, Machine, Reply};

const ROLES: [Role; 2] = [Role::Source, Role::Target];

#[derive(Clone)]
struct Switching {
    /// What each worker in turn is asked to do. A later one may start while an earlier one runs.
    workers: Vec<Option<Direction>>,
    faults: u8,
    /// Whether a starting worker stops the writes of earlier ones, as epochs do.
    epochs: bool,
    /// A planted bug: the servers take any change, whatever state it expects.
    blind_writes: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct World {
    sides: [Side; 2],
    workers: Vec<Option<Machine>>,
    acknowledged: u8,
    faults: u8,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Side {
    fence: FenceState,
    rows: u8,
    begun: Option<Begun>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Begun {
    worker: usize,
    next: FenceState,
    /// Its worker has given up on the commit, which may land yet.
    commit_in_flight: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Move {
    Start,
    Step(usize),
    /// The request never arrives, or arrives late.
    LoseRequest(usize),
    LoseReply(usize),
    Crash(usize),
    /// The server ends a change that has been held for too long.
    Expire(Role),
    Land(Role),
    Write(Role),
}

impl World {
    fn side(&mut self, role: Role) -> &mut Side {
        &mut self.sides[role as usize]
    }

    fn drop_changes(&mut self, of: impl Fn(&Begun) -> bool) {
        self.sides.iter_mut().for_each(|side| _ = side.begun.take_if(|begun| of(begun)));
    }

    fn perform(&mut self, rules: &Switching, worker: usize, action: Action) -> Reply {
        let superseded = rules.epochs && worker + 1 < self.workers.len();
        match action {
            Action::Read(role) => return Reply::Fence(self.side(role).fence),
            _ if superseded => return Reply::Failed,
            Action::Begin { role, expected, next } => {
                let side = self.side(role);
                if side.begun.is_some() || (side.fence != expected && !rules.blind_writes) {
                    return Reply::Failed;
                }
                side.begun = Some(Begun { worker, next, commit_in_flight: false });
            }
            // The stream only adds what the other side lacks.
            Action::CatchUp(role) => {
                let rows = self.side(role).rows;
                let other = self.side(role.other());
                other.rows = other.rows.max(rows);
            }
            Action::Commit(role) => {
                let side = self.side(role);
                let Some(begun) = side.begun.take_if(|begun| begun.worker == worker) else {
                    return Reply::Failed;
                };
                side.fence = begun.next;
            }
            Action::Done(_) => {}
        }
        Reply::Done
    }

    fn reply(&mut self, worker: usize, reply: Reply) {
        if reply == Reply::Failed {
            self.drop_changes(|begun| begun.worker == worker && !begun.commit_in_flight);
        }
        self.workers[worker].iter_mut().for_each(|machine| machine.advance(reply));
    }

    fn action(&self, worker: usize) -> Option<Action> {
        self.workers[worker].as_ref().map(Machine::action)
    }

    fn is_open(&self, role: Role) -> bool {
        self.sides[role as usize].fence.open
    }
}

impl Model for Switching {
    type State = World;
    type Action = Move;

    fn init_states(&self) -> Vec<World> {
        let side = |open: bool| Side {
            fence: FenceState { version: open.into(), attempt: 0, open },
            rows: 0,
            begun: None,
        };
        let sides = [side(true), side(false)];
        vec![World { sides, workers: Vec::new(), acknowledged: 0, faults: 0 }]
    }

    fn actions(&self, world: &World, moves: &mut Vec<Move>) {
        let may_fail = world.faults < self.faults;
        if world.workers.len() < self.workers.len() {
            moves.push(Move::Start);
        }
        for worker in 0..world.workers.len() {
            if world.action(worker).is_some_and(|action| !matches!(action, Action::Done(_))) {
                moves.push(Move::Step(worker));
                if may_fail {
                    moves.extend([
                        Move::LoseRequest(worker),
                        Move::LoseReply(worker),
                        Move::Crash(worker),
                    ]);
                }
            }
        }
        for role in ROLES {
            match &world.sides[role as usize].begun {
                Some(begun) if begun.commit_in_flight => {
                    moves.extend([Move::Land(role), Move::Expire(role)])
                }
                Some(_) if may_fail => moves.push(Move::Expire(role)),
                None if world.is_open(role) && world.acknowledged < 2 => {
                    moves.push(Move::Write(role))
                }
                _ => {}
            }
        }
    }

    fn next_state(&self, world: &World, next: Move) -> Option<World> {
        let mut world = world.clone();
        match next {
            Move::Start => {
                let number = world.workers.len();
                world.drop_changes(|_| self.epochs);
                let first_attempt = 100 * (number as u64 + 1);
                world.workers.push(Some(Machine::new(self.workers[number], first_attempt)));
            }
            Move::Step(worker) => {
                let reply = world.perform(self, worker, world.action(worker)?);
                world.reply(worker, reply);
            }
            Move::LoseRequest(worker) => {
                if let Action::Commit(role) = world.action(worker)? {
                    let ours = world.side(role).begun.iter_mut().filter(|b| b.worker == worker);
                    ours.for_each(|begun| begun.commit_in_flight = true);
                }
                world.reply(worker, Reply::Failed);
            }
            Move::LoseReply(worker) => {
                world.perform(self, worker, world.action(worker)?);
                world.reply(worker, Reply::Failed);
            }
            Move::Crash(worker) => {
                world.drop_changes(|begun| begun.worker == worker && !begun.commit_in_flight);
                world.workers[worker] = None;
            }
            Move::Expire(role) => {
                let begun = world.side(role).begun.take()?;
                world.faults += u8::from(!begun.commit_in_flight);
            }
            Move::Land(role) => world.side(role).fence = world.side(role).begun.take()?.next,
            Move::Write(role) => {
                world.side(role).rows += 1;
                world.acknowledged += 1;
            }
        }
        let fault = matches!(next, Move::LoseRequest(_) | Move::LoseReply(_) | Move::Crash(_));
        world.faults += u8::from(fault);
        Some(world)
    }

    /// Retries against a held lock would otherwise go on for ever.
    fn within_boundary(&self, world: &World) -> bool {
        let attempts = world.workers.iter().flatten().map(|machine| machine.attempt() % 100);
        attempts.sum::<u64>() <= u64::from(self.faults) + 1
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("at most one side is open", |_, world: &World| {
                !ROLES.iter().all(|role| world.is_open(*role))
            }),
            Property::always("the open side has every acknowledged write", |_, world: &World| {
                world.sides.iter().all(|side| !side.fence.open || side.rows == world.acknowledged)
            }),
            Property::always(
                "the newest worker's answer is true for good",
                |rules: &Self, world: &World| {
                    let newest =
                        world.workers.len().checked_sub(1).and_then(|last| world.action(last));
                    let Some(Action::Done(role)) = newest.filter(|_| rules.epochs) else {
                        return true;
                    };
                    let will_flip =
                        |side: &Side| side.begun.iter().any(|b| b.next.open != side.fence.open);
                    world.is_open(role) && !world.sides.iter().any(will_flip)
                },
            ),
            Property::sometimes("writes move there and back", |_, world: &World| {
                world.is_open(Role::Source) && world.sides[0].fence.version == 3
            }),
            Property::sometimes("an attempt is voided", |_, world: &World| {
                let [source, target] = world.sides.each_ref().map(|side| side.fence);
                source.open && target.version == 0 && target.attempt != 0
            }),
        ]
    }
}

fn three_workers(epochs: bool, faults: u8) -> Switching {
    let workers = vec![Some(Direction::Forward), None, Some(Direction::Reverse)];
    Switching { workers, faults, epochs, blind_writes: false }
}

fn check(rules: Switching) {
    rules.checker().spawn_dfs().join().assert_properties();
}

#[test]
fn holds_with_crashes_and_lost_replies() {
    check(three_workers(true, 3));
}

#[test]
fn is_safe_from_a_twin_even_without_epochs() {
    check(three_workers(false, 1));
    let workers = [Direction::Forward, Direction::Forward, Direction::Reverse].map(Some).to_vec();
    check(Switching { workers, ..three_workers(false, 1) });
}

#[test]
fn finds_a_planted_bug() {
    let rules = Switching { blind_writes: true, ..three_workers(false, 1) };
    let found =
        rules.checker().finish_when(stateright::HasDiscoveries::AnyFailures).spawn_bfs().join();
    let safety = ["at most one side is open", "the open side has every acknowledged write"];
    assert!(safety.iter().any(|property| found.discovery(property).is_some()));
}
