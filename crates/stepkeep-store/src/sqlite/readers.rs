//! Threads that read, each on a connection of its own, so that a long read holds up no commit.
//!
//! A commit is flushed before other connections can see it, so they read only what is durable.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Fault;
use super::db::{Db, failed};
use super::writer::answered;
use crate::Result;

/// With two, one long read does not hold up the short ones.
const THREADS: usize = 2;

type Job = Box<dyn FnOnce(&Db) + Send>;

pub(super) struct Readers {
    /// Taken only by `drop`.
    jobs: Option<Sender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl Readers {
    pub(super) fn start(writer: &Db) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let mut threads = Vec::new();
        for _ in 0..THREADS {
            let (db, queue) = (writer.reopen()?, queue.clone());
            let thread = std::thread::Builder::new().name("store reader".into()).spawn(move || serve(&db, &queue));
            threads.push(thread.map_err(failed)?);
        }
        Ok(Self { jobs: Some(jobs), threads })
    }

    /// All of its statements see the store as it was at one moment.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Db) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(Box::new(move |db| {
            let result = db.execute("BEGIN", []).and_then(|_| action(db));
            let _ = db.execute("ROLLBACK", []);
            let _ = reply.send(result.map_err(|fault| fault.at(&db.path)));
        }));
        answered(answer).await
    }

    fn submit(&self, job: Job) {
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.jobs.take();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

fn serve(db: &Db, queue: &Mutex<Receiver<Job>>) {
    loop {
        let Ok(job) = queue.lock().recv() else { return };
        job(db);
    }
}
