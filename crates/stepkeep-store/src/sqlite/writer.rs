//! The one thread that touches the database. All writes that are waiting share a transaction, and
//! so a flush of the disk.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Fault;
use super::queries::Db;
use crate::{Result, StoreError};

/// SQLite cannot tell one process of another's commit, so an owner looks for mail this often.
const MAIL_POLL: Duration = Duration::from_millis(50);

/// Bounds how long other processes wait for the write lock.
const LARGEST_GROUP: usize = 1024;

/// Called with the fate of the transaction, to answer the caller.
type Reply = Box<dyn FnOnce(Result<()>)>;

/// Given the open transaction, or the reason that there is none.
type Write = Box<dyn FnOnce(Result<&Db>) -> Reply + Send>;

enum Job {
    Write(Write),
    Read(Box<dyn FnOnce(&Db) + Send>),
    Watch(String, Watcher),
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
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || serve(&db, &queue));
        Ok(Self { jobs: Some(jobs), thread: Some(thread.map_err(|error| StoreError::Failed(error.to_string()))?) })
    }

    /// Resolves after the commit. A write that fails is undone alone.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| {
            Job::Write(Box::new(move |db| {
                let result = db.and_then(|db| in_savepoint(db, action).map_err(|fault| fault.at(&db.path)));
                Box::new(move |committed| drop(reply.send(result.and_then(|value| committed.map(|()| value)))))
            }))
        })
        .await
    }

    /// Runs outside any transaction, so it never sees what is not yet durable.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| Job::Read(Box::new(move |db| drop(reply.send(action(db).map_err(|f| f.at(&db.path))))))).await
    }

    pub(super) async fn watch(&self, run: String, after: u64) -> Result<()> {
        self.ask(|reply| Job::Watch(run, Watcher { after, reply })).await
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
        self.thread.take().map(JoinHandle::join);
    }
}

fn serve(db: &Db, queue: &Receiver<Job>) {
    let mut watchers = HashMap::new();
    let mut polled = Instant::now();
    loop {
        let first = match watchers.is_empty() {
            true => queue.recv().map_err(RecvTimeoutError::from),
            false => queue.recv_timeout(MAIL_POLL.saturating_sub(polled.elapsed())),
        };
        if let Err(RecvTimeoutError::Disconnected) = first {
            return;
        }
        let mut writes = Vec::new();
        for job in first.into_iter().chain(queue.try_iter()).take(LARGEST_GROUP) {
            match job {
                Job::Write(write) => writes.push(write),
                Job::Read(read) => read(db),
                Job::Watch(run, watcher) => drop(watchers.insert(run, watcher)),
            }
        }
        if !writes.is_empty() {
            commit(db, writes);
        }
        if polled.elapsed() >= MAIL_POLL {
            wake(db, &mut watchers);
            polled = Instant::now();
        }
    }
}

fn commit(db: &Db, writes: Vec<Write>) {
    let run = |statement| db.execute(statement, []).map(drop).map_err(|fault| fault.at(&db.path));
    let mut open = run("BEGIN IMMEDIATE");
    let mut replies = Vec::with_capacity(writes.len());
    for write in writes {
        replies.push(write(open.clone().map(|()| db)));
        // Some errors, a full disk among them, end the whole transaction.
        if open.is_ok() && db.connection.is_autocommit() {
            open = Err(StoreError::Failed(format!("{}: another write undid the transaction", db.path.display())));
        }
    }
    let committed = open.and_then(|()| run("COMMIT"));
    if !db.connection.is_autocommit() {
        let _ = run("ROLLBACK");
    }
    replies.into_iter().for_each(|reply| reply(committed.clone()));
}

fn in_savepoint<T>(db: &Db, action: impl FnOnce(&Db) -> Result<T, Fault>) -> Result<T, Fault> {
    db.execute("SAVEPOINT write", [])?;
    let result = action(db);
    if result.is_err() && db.execute("ROLLBACK TO write", []).is_err() {
        let _ = db.execute("ROLLBACK", []);
        return result;
    }
    db.execute("RELEASE write", []).and(result)
}

fn wake(db: &Db, watchers: &mut HashMap<String, Watcher>) {
    watchers.retain(|_, watcher| !watcher.reply.is_closed());
    if watchers.is_empty() {
        return;
    }
    // A look that fails is made again at the next poll, and no run is released over unread mail.
    for (run, newest) in db.newest_mail().unwrap_or_default() {
        if watchers.get(&run).is_some_and(|watcher| watcher.after < newest) {
            watchers.remove(&run).map(|watcher| watcher.reply.send(Ok(())));
        }
    }
}
