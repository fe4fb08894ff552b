//! Tokio's threads, and the mailbox by which they reach Python's event loop.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use parking_lot::Mutex;
use pyo3::BoundObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use crate::error::Error;

/// A Python function and its arguments.
type Call<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>);
type PendingCall = Box<dyn for<'py> FnOnce(Python<'py>) -> PyResult<Call<'py>> + Send>;

/// There is one for each process. A forked child makes its own.
#[pyclass(frozen)]
pub(crate) struct Bridge {
    /// Started on first use, since the command has its own.
    tokio: OnceLock<tokio::runtime::Runtime>,
    mailbox: Arc<Mailbox>,
}

struct Mailbox {
    calls: Mutex<Vec<PendingCall>>,
    /// A byte is under way between these two whenever there are calls.
    writer: UnixStream,
    reader: UnixStream,
}

#[pymethods]
impl Bridge {
    #[new]
    fn new() -> PyResult<Self> {
        let (writer, reader) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self { tokio: OnceLock::new(), mailbox: Arc::new(Mailbox { calls: Mutex::default(), writer, reader }) })
    }

    /// It is readable when there are calls to take.
    fn fileno(&self) -> RawFd {
        self.mailbox.reader.as_raw_fd()
    }

    /// Python makes them itself, so that no Rust frame lies under a user's code when the interpreter exits.
    fn take_calls<'py>(&self, py: Python<'py>) -> PyResult<Vec<Call<'py>>> {
        let _ = (&self.mailbox.reader).read(&mut [0; 16]);
        let calls = std::mem::take(&mut *self.mailbox.calls.lock());
        calls.into_iter().map(|call| call(py)).collect()
    }
}

impl Bridge {
    pub(crate) fn tokio(&self) -> PyResult<Handle> {
        if let Some(tokio) = self.tokio.get() {
            return Ok(tokio.handle().clone());
        }
        // One core is left for the interpreter, which the runs wait for.
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().saturating_sub(1).max(1));
        // As much stack as the command gives, so that a file which loads there does so here.
        let tokio = Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("stepkeep")
            .thread_stack_size(8 << 20)
            .enable_all()
            .build()?;
        Ok(self.tokio.get_or_init(|| tokio).handle().clone())
    }

    pub(crate) fn target(&self, object: Py<PyAny>) -> Target {
        Target { object: Arc::new(object), mailbox: self.mailbox.clone() }
    }

    /// Starts `work`. Later, `done.resolve(value)` or `done.reject(kind, message)` is called.
    pub(crate) fn spawn<T>(
        &self,
        done: Py<PyAny>,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let done = self.target(done);
        let task = self.tokio()?.spawn(async move {
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(value)) => done.post("resolve", (value,)),
                Ok(Err(Error { kind, message })) => done.post("reject", (kind, message)),
                Err(_) => done.post("reject", ("crash", "the runtime panicked")),
            }
        });
        Ok(Operation(task.abort_handle()))
    }
}

/// Work on Tokio's threads. It goes on if this is dropped.
#[pyclass(frozen)]
pub(crate) struct Operation(AbortHandle);

#[pymethods]
impl Operation {
    fn cancel(&self) {
        self.0.abort();
    }
}

/// A Python object whose methods any thread can ask to have called.
#[derive(Clone)]
pub(crate) struct Target {
    object: Arc<Py<PyAny>>,
    mailbox: Arc<Mailbox>,
}

impl Target {
    /// The calls of all targets are made in the order in which they were posted.
    pub(crate) fn post<A>(&self, method: &'static str, arguments: A)
    where
        A: for<'py> IntoPyObject<'py, Target = PyTuple> + Send + 'static,
    {
        let object = self.object.clone();
        let call: PendingCall = Box::new(move |py| {
            let arguments = arguments.into_pyobject(py).map_err(Into::<PyErr>::into)?.into_bound();
            Ok((object.bind(py).getattr(method)?, arguments))
        });
        let is_first = {
            let mut calls = self.mailbox.calls.lock();
            calls.push(call);
            calls.len() == 1
        };
        if is_first {
            let _ = (&self.mailbox.writer).write_all(&[0]);
        }
    }
}
