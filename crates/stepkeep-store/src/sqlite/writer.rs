//! The one connection that changes the database. All writes that wait for its thread share a transaction, and so a flush
//! of the disk. A lone run commits on its own thread instead, since handing over takes longer than a fast disk does.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Fault;
use super::db::{Db, failed};
use super::files::OpenFiles;
use super::schema::BUSY_TIMEOUT;
use crate::{Lease, Result, StoreError};

/// SQLite cannot tell one process of another's commit, so an owner looks for mail this often.
const MAIL_POLL: Duration = Duration::from_millis(50);

/// Bounds how long other processes wait for the write lock.
const MAX_GROUP: usize = 1024;

/// After a commit that took longer, no caller's thread is held up for the next.
const MAX_QUICK_COMMIT: Duration = Duration::from_millis(2);

/// How often a run that commits on its own thread yields to other tasks. More often would be slower, since the run may
/// then move to a core with a cold cache.
const TIME_SLICE: Duration = Duration::from_millis(5);

trait Write: Send {
    /// Makes its changes, and returns whether it succeeded. It runs again if the transaction is undone.
    fn run(&mut self, db: &Db) -> bool;

    fn answer(self: Box<Self>, committed: &Result<()>);
}

struct Action<T, F> {
    action: F,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: Fn(&Db) -> Result<T, Fault> + Send> Write for Action<T, F> {
    fn run(&mut self, db: &Db) -> bool {
        self.result.insert((self.action)(db).map_err(|fault| fault.at(&db.path))).is_ok()
    }

    fn answer(self: Box<Self>, committed: &Result<()>) {
        // Even a refusal may rest on another write of the transaction, so it stands only if that does.
        let Self { result, reply, .. } = *self;
        let result = match committed {
            Ok(()) => result,
            Err(error) => Some(Err(error.clone())),
        };
        if let Some(result) = result {
            let _ = reply.send(result);
        }
    }
}

enum Job {
    Write(Box<dyn Write>),
    Alone(Box<dyn FnOnce(&Db) + Send>),
    /// There is a watcher again, so it must poll.
    Poll,
    Abandon(Lease),
}

struct Watcher {
    after: u64,
    reply: oneshot::Sender<Result<()>>,
}

/// What the thread and the callers share.
struct Shared {
    db: Mutex<Db>,
    files: OpenFiles,
    /// By run.
    watchers: Mutex<HashMap<String, Watcher>>,
    /// How many writes have been sent to the thread, and have no answer yet.
    queued: AtomicUsize,
    /// The last commit was quick, and had only one write.
    is_quiet: AtomicBool,
}

pub(super) struct Writer {
    shared: Arc<Shared>,
    yielded: Mutex<Instant>,
    /// Both are taken only by `drop`.
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn start(db: Db) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::new(Shared {
            files: OpenFiles::of(&db.path),
            db: Mutex::new(db),
            watchers: Mutex::default(),
            queued: AtomicUsize::new(0),
            is_quiet: AtomicBool::new(false),
        });
        let for_thread = shared.clone();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || for_thread.serve(&queue));
        Ok(Self {
            shared,
            yielded: Mutex::new(Instant::now()),
            jobs: Some(jobs),
            thread: Some(thread.map_err(failed)?),
        })
    }

    /// Resolves after the commit. A write that fails is undone alone.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        action: impl Fn(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.queue(Box::new(Action { action, result: None, reply }));
        answered(answer).await
    }

    /// The same, for a small write that a run waits for.
    pub(super) async fn write_quickly<T: Send + 'static>(
        &self,
        action: impl Fn(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let mut writes: Vec<Box<dyn Write>> = vec![Box::new(Action { action, result: None, reply })];
        self.shared.try_commit_here(&mut writes);
        match writes.pop() {
            Some(write) => self.queue(write),
            None if self.is_time_to_yield() => tokio::task::yield_now().await,
            None => {}
        }
        answered(answer).await
    }

    /// For statements that cannot run in a transaction, such as a checkpoint of the log.
    pub(super) async fn outside_transaction<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.send(Job::Alone(Box::new(move |db| {
            let _ = reply.send(action(db).map_err(|fault| fault.at(&db.path)));
        })));
        answered(answer).await
    }

    pub(super) async fn watch(&self, run: String, after: u64) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        {
            let mut watchers = self.shared.watchers.lock();
            if watchers.is_empty() {
                self.send(Job::Poll);
            }
            watchers.insert(run, Watcher { after, reply });
        }
        answered(answer).await
    }

    /// Tries at each poll, until the lease is gone.
    pub(super) fn abandon_later(&self, lease: Lease) {
        self.send(Job::Abandon(lease));
    }

    fn is_time_to_yield(&self) -> bool {
        let mut yielded = self.yielded.lock();
        let is_time = yielded.elapsed() >= TIME_SLICE;
        if is_time {
            *yielded = Instant::now();
        }
        is_time
    }

    fn queue(&self, write: Box<dyn Write>) {
        self.shared.queued.fetch_add(1, Ordering::SeqCst);
        self.send(Job::Write(write));
    }

    fn send(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

pub(super) async fn answered<T>(answer: oneshot::Receiver<Result<T>>) -> Result<T> {
    answer.await.unwrap_or_else(|_| Err(failed("its thread has ended")))
}

impl Drop for Writer {
    /// Waits for the database to close, which frees this process's leases.
    fn drop(&mut self) {
        self.jobs.take();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn serve(&self, queue: &Receiver<Job>) {
        let (mut abandoned, mut polled) = (Vec::new(), Instant::now());
        loop {
            let first = if self.watchers.lock().is_empty() && abandoned.is_empty() {
                queue.recv().map_err(RecvTimeoutError::from)
            } else {
                queue.recv_timeout(MAIL_POLL.saturating_sub(polled.elapsed()))
            };
            if let Err(RecvTimeoutError::Disconnected) = first {
                return;
            }
            let (db, mut writes) = (self.db.lock(), Vec::new());
            for job in first.into_iter().chain(queue.try_iter()).take(MAX_GROUP) {
                match job {
                    Job::Write(write) => writes.push(write),
                    Job::Alone(action) => action(&db),
                    Job::Poll => {}
                    Job::Abandon(lease) => abandoned.push(lease),
                }
            }
            if polled.elapsed() >= MAIL_POLL {
                self.wake_watchers(&db);
                while let Some(lease) = abandoned.last() {
                    // After a fault, this lease and the rest wait for the next poll.
                    if let Err(Fault::Sqlite(_)) = db.abandon(lease) {
                        break;
                    }
                    abandoned.pop();
                }
                polled = Instant::now();
            }
            if !writes.is_empty() {
                let count = writes.len();
                let committed = self.commit(&db, &mut writes);
                drop(db);
                self.queued.fetch_sub(count, Ordering::SeqCst);
                writes.into_iter().for_each(|write| write.answer(&committed));
            }
        }
    }

    /// Commits on the caller's thread, if that needs no waiting. Otherwise it leaves `writes` for the writer's thread.
    fn try_commit_here(&self, writes: &mut Vec<Box<dyn Write>>) {
        let has_other_threads = || Handle::try_current().is_ok_and(|runtime| runtime.metrics().num_workers() > 1);
        if self.is_quiet.load(Ordering::SeqCst)
            && self.queued.load(Ordering::SeqCst) == 0
            && has_other_threads()
            && let Some(db) = self.db.try_lock()
            && db.connection.busy_timeout(Duration::ZERO).is_ok()
        {
            let committed = self.commit(&db, writes);
            // This cannot fail: it only sets a number, and the same call has just worked.
            let _ = db.connection.busy_timeout(BUSY_TIMEOUT);
            if !matches!(committed, Err(StoreError::Locked(_))) {
                writes.drain(..).for_each(|write| write.answer(&committed));
            }
        }
    }

    /// A write that is refused has changed nothing. The rare one that fails midway is answered and taken out, and the
    /// transaction is made again, which costs less than a savepoint around each.
    fn commit(&self, db: &Db, writes: &mut Vec<Box<dyn Write>>) -> Result<()> {
        let (began, is_alone) = (Instant::now(), writes.len() == 1);
        let run = |statement| db.execute(statement, []).map(drop).map_err(|fault| fault.at(&db.path));
        let fails_midway = |write: &mut Box<dyn Write>| {
            let before = db.connection.total_changes();
            // Some errors, a full disk among them, end the whole transaction.
            !write.run(db) && (db.connection.total_changes() != before || db.connection.is_autocommit())
        };
        let committed = loop {
            if let Err(error) = self.files.check().and_then(|()| run("BEGIN IMMEDIATE")) {
                break Err(error);
            }
            let Some(failed) = writes.iter_mut().position(fails_midway) else {
                break run("COMMIT").and_then(|()| self.files.check());
            };
            let _ = run("ROLLBACK");
            writes.remove(failed).answer(&Ok(()));
        };
        if !db.connection.is_autocommit() {
            let _ = run("ROLLBACK");
        }
        self.is_quiet.store(is_alone && began.elapsed() <= MAX_QUICK_COMMIT, Ordering::SeqCst);
        committed
    }

    fn wake_watchers(&self, db: &Db) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|_, watcher| !watcher.reply.is_closed());
        if watchers.is_empty() {
            return;
        }
        // A look that fails is made again at the next poll, and no run is released over unread mail.
        let newest_mail = MutexGuard::unlocked(&mut watchers, || db.newest_mail().unwrap_or_default());
        for (run, newest) in newest_mail {
            if let Entry::Occupied(watcher) = watchers.entry(run)
                && watcher.get().after < newest
            {
                let _ = watcher.remove().reply.send(Ok(()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use rusqlite::Connection;
    use stepkeep_core::{Entry, Record, Timestamp};

    use super::*;
    use crate::{Claim, Created, Header, SqliteStore, Store};

    #[tokio::test]
    async fn a_write_that_fails_midway_is_undone_and_the_rest_of_its_transaction_stands() {
        let folder = tempfile::tempdir().unwrap();
        let writer = Writer::start(Db::open(&folder.path().join("store.db")).unwrap()).unwrap();
        // The thread is held up, so that all the writes wait together.
        let (go, held) = mpsc::channel::<()>();
        let hold = writer.outside_transaction(move |_| Ok(held.recv()));
        let writes = join_all(["a", "spoiled", "b"].map(|key| {
            writer.write(move |db| {
                db.execute("INSERT INTO marks VALUES (?, '')", [key])?;
                db.execute("INSERT INTO marks VALUES (? || '2', nullif(?1, 'spoiled'))", [key])
            })
        }));
        let (_, results, ()) = tokio::join!(biased; hold, writes, async { drop(go) });
        assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
        let keys = writer
            .outside_transaction(|db| db.one("SELECT group_concat(key) FROM marks", [], |row| row.get::<_, String>(0)));
        assert_eq!(keys.await.unwrap().unwrap(), "a,a2,b,b2");
    }

    #[tokio::test]
    async fn a_read_does_not_wait_for_the_writer_and_a_write_not_for_a_reader() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&folder.path().join("store.db")).unwrap();

        let (go, held) = mpsc::channel::<()>();
        let busy_writer = store.writer.outside_transaction(move |_| Ok(held.recv_timeout(Duration::from_secs(60))));
        let read = async {
            store.backlog().await.unwrap();
            go.send(()).unwrap();
        };
        tokio::join!(biased; busy_writer, read).0.unwrap().unwrap();

        let (go, held) = mpsc::channel::<()>();
        let busy_reader = store.readers.read(move |_| Ok(held.recv_timeout(Duration::from_secs(60))));
        let write = async {
            store.ledger().move_mark("m", None, "").await.unwrap();
            go.send(()).unwrap();
        };
        tokio::join!(biased; busy_reader, write).0.unwrap().unwrap();
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_lone_write_is_made_on_its_callers_thread_unless_it_would_wait_for_another_process() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let writer = Writer::start(Db::open(&path).unwrap()).unwrap();
        let write = || {
            writer.shared.is_quiet.store(true, Ordering::SeqCst);
            writer.write_quickly(|_| Ok(std::thread::current().id()))
        };
        assert_eq!(write().await.unwrap(), std::thread::current().id());

        let other = Connection::open(&path).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let (written_by, ()) = tokio::join!(biased; write(), async { other.execute_batch("COMMIT").unwrap() });
        assert_ne!(written_by.unwrap(), std::thread::current().id());
    }

    #[tokio::test]
    async fn a_lease_that_could_not_be_given_up_is_given_up_later() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let [owner, other] = [(); 2].map(|()| SqliteStore::open(&path).unwrap());
        let first = Record { seq: 1, time: Timestamp::default(), entry: Entry::RunResumed };
        let created = owner.create_to_drive(Header { id: "r".into(), ..Header::default() }, first).await;
        let Ok(Created::New(Some(taken))) = created else { panic!("it is not created and claimed at once") };

        let connection = Connection::open(&path).unwrap();
        connection.execute_batch("CREATE TRIGGER t BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'no'); END").unwrap();
        owner.abandon(&taken.lease).await.unwrap_err();
        assert!(other.summary("r").await.unwrap().owner_alive);
        connection.execute_batch("DROP TRIGGER t").unwrap();
        let taken_over = async {
            while !matches!(other.claim("r", false).await.unwrap(), Claim::Taken(_)) {
                tokio::time::sleep(MAIL_POLL).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), taken_over).await.unwrap();
    }
}
