//! A bank that takes whatever it is sent, and whose books then show whether the promises were kept.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep_agent::{Function, Host, Tool, ToolContext};
use stepkeep_core::{Env, Failure, FailureKind, Impact, Run, Status, TryError};
use tokio::time::{Instant, sleep};

use crate::simulation::Simulation;

/// A process that stood still may send a call this long after its intent. Whoever looks for a call waits so long first.
pub(super) const SETTLING: Duration = Duration::from_millis(2500);

#[derive(Clone)]
pub(super) struct Bank {
    world: Arc<Simulation>,
    /// In order. A booking's position is its id.
    books: Arc<Mutex<Vec<Booking>>>,
}

#[derive(Debug)]
struct Booking {
    run: String,
    tool: &'static str,
    arguments: Value,
    time: Instant,
    answered: Instant,
}

impl Booking {
    fn branch(&self) -> Option<&str> {
        self.arguments["n"].as_str()?.split('/').next()
    }

    /// A payment is the same in every run.
    fn is(&self, run: &str, tool: &str, arguments: &Value) -> bool {
        let name = if tool == "release" { "id" } else { "n" };
        self.tool == tool && self.arguments[name] == arguments[name] && (tool == "pay" || self.run == run)
    }
}

fn release_of(books: &[Booking], id: usize) -> Option<usize> {
    books.iter().position(|booking| booking.tool == "release" && booking.arguments["id"] == id)
}

/// Such a booking that has not been released.
fn standing(books: &[Booking], run: &str, tool: &str, arguments: &Value) -> Option<usize> {
    (0..books.len()).find(|id| books[*id].is(run, tool, arguments) && release_of(books, *id).is_none())
}

impl Bank {
    pub(super) fn new(world: Arc<Simulation>) -> Self {
        Self { world, books: Arc::default() }
    }

    pub(super) fn host(&self) -> Host {
        let mut host = Host::new(Env::default());
        let bank = self.clone();
        let find = Function::new(move |cx| {
            let (bank, run, asked) = (bank.clone(), cx.run_id().to_owned(), cx.arguments.clone());
            Box::pin(async move {
                sleep(SETTLING).await;
                Ok(bank.look_up(&run, asked["tool"].as_str().unwrap(), &asked["with"]).unwrap_or_default())
            })
        });
        let tell = Function::new(|_| Box::pin(async { Ok(Value::Null) }));
        host.functions = ["reserve", "pay", "release"].map(|name| self.write(name)).into();
        host.functions.push(Tool::new("find", find).with_effect(Impact::Read, None));
        host.functions.push(Tool::new("tell", tell));
        host
    }

    /// The result of such a call, if it has happened and stands.
    pub(super) fn look_up(&self, run: &str, tool: &str, arguments: &Value) -> Option<Value> {
        standing(&self.books.lock(), run, tool, arguments).map(|id| json!({"id": id}))
    }

    fn write(&self, tool: &'static str) -> Tool {
        let Self { world, books } = self.clone();
        let call = move |cx: &ToolContext<'_>| {
            let (mut books, failure) = (books.lock(), Failure::new(FailureKind::Tool, "it went wrong"));
            let (arrives, result) = match world.goes_wrong(3).then(|| world.draw(|chance| chance.u8(..4))) {
                None => (true, Ok(json!({"id": books.len()}))),
                Some(0) => (false, Err(TryError::Final(failure))),
                Some(1) => (false, Err(TryError::Transient { failure, after: None })),
                Some(lost) => (lost == 2, Err(TryError::Unanswered(failure))),
            };
            let (time, takes) = (Instant::now(), world.up_to(if world.goes_wrong(1) { 15_000 } else { 200 }));
            if arrives {
                let (run, arguments) = (cx.run_id().into(), Value::clone(&cx.arguments));
                books.push(Booking { run, tool, arguments, time, answered: time + takes });
            }
            Box::pin(async move {
                sleep(takes).await;
                result
            }) as _
        };
        Tool::new(tool, Function::new(call)).with_effect(Impact::Write, Some(false))
    }

    pub(super) fn judge_calls(&self) {
        let books = self.books.lock();
        for (id, booking) in books.iter().enumerate() {
            let promise = match booking.tool {
                "release" => "a call is undone twice",
                "pay" => "a business key is sent twice",
                _ => "a call is repeated",
            };
            assert!(
                standing(&books[..id], &booking.run, booking.tool, &booking.arguments).is_none(),
                "{promise}: {booking:?}"
            );
            let Some(released) = release_of(&books, id) else { continue };
            // The calls of one branch are made one after another.
            for (later, other) in books.iter().enumerate().take(released).skip(id + 1) {
                let is_in_order = release_of(&books, later).is_none_or(|other_released| other_released < released);
                let is_related = other.run == booking.run && other.branch() == booking.branch();
                assert!(is_in_order || !is_related, "{booking:?} is undone before the later {other:?}");
            }
        }
    }

    pub(super) fn judge_run(&self, run: &Run) {
        let books = self.books.lock();
        let has_completed = run.ended().is_some_and(|ending| ending.status() == Status::Completed);
        let own = || books.iter().enumerate().filter(|(_, booking)| booking.run == run.start().id);
        for (id, booking) in own().filter(|(_, booking)| booking.tool == "reserve") {
            let (is_released, is_of_child) =
                (release_of(&books, id).is_some(), booking.arguments.to_string().contains("child"));
            assert!(is_released || has_completed, "{booking:?} stands, though its run has not completed");
            assert!(
                !is_released || !has_completed || is_of_child,
                "{booking:?} is undone, though its run has completed"
            );
        }
        let releases = own().filter(|(_, booking)| booking.tool == "release").count();
        assert_eq!(run.undone().len(), releases, "the run does not list what it has undone");
    }

    pub(super) fn judge_limits(&self) {
        let books = self.books.lock();
        let calls: Vec<_> = books.iter().filter(|booking| booking.tool == "reserve").collect();
        assert!(
            calls.windows(4).all(|span| span[3].time - span[0].time >= Duration::from_secs(1)),
            "the rate limit is passed"
        );
        for call in &calls {
            let under_way = calls.iter().filter(|other| other.time <= call.time && call.time < other.answered).count();
            assert!(under_way <= 2, "{under_way} calls are under way at once");
        }
    }
}
