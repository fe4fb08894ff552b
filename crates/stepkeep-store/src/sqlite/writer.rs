//! The one thread that changes the database. All writes that are waiting share a transaction, and
//! so a flush of the disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Fault;
use super::files::OpenFiles;
use super::queries::Db;
use crate::{Lease, Result, StoreError};

/// SQLite cannot tell one process of another's commit, so an owner looks for mail this often.
const MAIL_POLL: Duration = Duration::from_millis(50);

/// Bounds how long other processes wait for the write lock.
const MAX_GROUP: usize = 1024;

/// How long the thread stays awake after a commit. A run's next write often follows sooner than it could be woken.
const SPIN_AFTER_COMMIT: Duration = Duration::from_micros(200);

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
    Watch(String, Watcher),
    Abandon(Lease),
}

struct Watcher {
    after: u64,
    reply: oneshot::Sender<Result<()>>,
}

pub(super) struct Writer {
    /// Both are taken only by `drop`.
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn start(db: Db) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let files = OpenFiles::of(&db.path);
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || serve(&db, &files, &queue));
        Ok(Self { jobs: Some(jobs), thread: Some(thread.map_err(|error| StoreError::Failed(error.to_string()))?) })
    }

    /// Resolves after the commit. A write that fails is undone alone.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        action: impl Fn(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| Job::Write(Box::new(Action { action, result: None, reply }))).await
    }

    /// For statements that cannot run in a transaction, such as a checkpoint of the log.
    pub(super) async fn outside_transaction<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| {
            Job::Alone(Box::new(move |db| {
                let _ = reply.send(action(db).map_err(|fault| fault.at(&db.path)));
            }))
        })
        .await
    }

    pub(super) async fn watch(&self, run: String, after: u64) -> Result<()> {
        self.ask(|reply| Job::Watch(run, Watcher { after, reply })).await
    }

    /// Tries at each poll, until the lease is gone.
    pub(super) fn abandon_later(&self, lease: Lease) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Job::Abandon(lease));
        }
    }

    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job(reply));
        }
        answer.await.unwrap_or_else(|_| Err(StoreError::Failed("its thread has ended".into())))
    }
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

fn serve(db: &Db, files: &OpenFiles, queue: &Receiver<Job>) {
    let (mut watchers, mut abandoned) = (HashMap::new(), Vec::new());
    let (mut polled, mut has_committed) = (Instant::now(), false);
    loop {
        let first = match spin_for_job(queue, has_committed) {
            Some(job) => Ok(job),
            None if watchers.is_empty() && abandoned.is_empty() => queue.recv().map_err(RecvTimeoutError::from),
            None => queue.recv_timeout(MAIL_POLL.saturating_sub(polled.elapsed())),
        };
        if let Err(RecvTimeoutError::Disconnected) = first {
            return;
        }
        let mut writes = Vec::new();
        for job in first.into_iter().chain(queue.try_iter()).take(MAX_GROUP) {
            match job {
                Job::Write(write) => writes.push(write),
                Job::Alone(action) => action(db),
                Job::Watch(run, watcher) => {
                    watchers.insert(run, watcher);
                }
                Job::Abandon(lease) => abandoned.push(lease),
            }
        }
        has_committed = !writes.is_empty();
        if has_committed {
            commit(db, files, writes);
        }
        if polled.elapsed() >= MAIL_POLL {
            wake(db, &mut watchers);
            while let Some(lease) = abandoned.last() {
                if let Err(Fault::Sqlite(_)) = db.abandon(lease) {
                    // The rest wait for the next poll.
                    break;
                }
                abandoned.pop();
            }
            polled = Instant::now();
        }
    }
}

fn spin_for_job(queue: &Receiver<Job>, has_committed: bool) -> Option<Job> {
    let began = Instant::now();
    while has_committed && began.elapsed() < SPIN_AFTER_COMMIT {
        match queue.try_recv() {
            Ok(job) => return Some(job),
            Err(_) => std::thread::yield_now(),
        }
    }
    None
}

/// A write that is refused has changed nothing. For the rare one that fails midway, the transaction is made
/// again without it, which costs less than a savepoint around each.
fn commit(db: &Db, files: &OpenFiles, mut writes: Vec<Box<dyn Write>>) {
    let run = |statement| db.execute(statement, []).map(drop).map_err(|fault| fault.at(&db.path));
    let fails_midway = |write: &mut Box<dyn Write>| {
        let before = db.connection.total_changes();
        // Some errors, a full disk among them, end the whole transaction.
        !write.run(db) && (db.connection.total_changes() != before || db.connection.is_autocommit())
    };
    let committed = loop {
        if let Err(error) = files.check().and_then(|()| run("BEGIN IMMEDIATE")) {
            break Err(error);
        }
        let Some(failed) = writes.iter_mut().position(fails_midway) else {
            break run("COMMIT").and_then(|()| files.check());
        };
        let _ = run("ROLLBACK");
        writes.remove(failed).answer(&Ok(()));
    };
    if !db.connection.is_autocommit() {
        let _ = run("ROLLBACK");
    }
    for write in writes {
        write.answer(&committed);
    }
}

fn wake(db: &Db, watchers: &mut HashMap<String, Watcher>) {
    watchers.retain(|_, watcher| !watcher.reply.is_closed());
    if watchers.is_empty() {
        return;
    }
    // A look that fails is made again at the next poll, and no run is released over unread mail.
    for (run, newest) in db.newest_mail().unwrap_or_default() {
        if let Entry::Occupied(watcher) = watchers.entry(run)
            && watcher.get().after < newest
        {
            let _ = watcher.remove().reply.send(Ok(()));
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

    #[tokio::test]
    async fn a_lease_that_could_not_be_given_up_is_given_up_later() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let [owner, other] = [(); 2].map(|()| SqliteStore::open(&path).unwrap());
        let first = Record { seq: 1, time: Timestamp::default(), entry: Entry::RunResumed };
        let created = owner.create_to_drive(Header { id: "r".into(), ..Header::default() }, first).await;
        let Ok(Created::New(Some(taken))) = created else { panic!("it is not created and claimed at once") };

        let meddler = Connection::open(&path).unwrap();
        meddler.execute_batch("CREATE TRIGGER t BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'no'); END").unwrap();
        owner.abandon(&taken.lease).await.unwrap_err();
        assert!(other.summary("r").await.unwrap().owner_alive);
        meddler.execute_batch("DROP TRIGGER t").unwrap();
        let taken_over = async {
            while !matches!(other.claim("r", false).await.unwrap(), Claim::Taken(_)) {
                tokio::time::sleep(MAIL_POLL).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), taken_over).await.unwrap();
    }
}
