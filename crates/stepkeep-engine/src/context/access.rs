//! Making effects from any task, for as long as their step runs.
//!
//! The engine relies on nothing else touching a run between two awaits. [`Access::run`] keeps that true outside the
//! driver's task: it polls an effect under the run's lock, and then wakes the driver to commit what was recorded.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use futures::task::AtomicWaker;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::Context;
use crate::live::{Shared, Wakeup};

/// The right to make effects for one attempt at a step.
#[derive(Clone)]
pub struct Access {
    shared: Arc<Shared>,
    closed: CancellationToken,
}

/// Closes its [`Access`] when dropped: when the attempt ends, is stopped, or is suspended to wait.
pub struct AccessGuard(Access);

impl Context {
    pub fn open_access(&self) -> (Access, AccessGuard) {
        let access = Access { shared: self.shared.clone(), closed: CancellationToken::new() };
        (access.clone(), AccessGuard(access))
    }
}

impl Drop for AccessGuard {
    fn drop(&mut self) {
        let _exclusive = self.0.shared.exclusive.lock();
        self.0.closed.cancel();
    }
}

impl Access {
    /// Polls `effect` in whichever task awaits this. Once the access is closed, it is dropped and the result is `None`.
    pub fn run<F: Future>(&self, effect: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        Guarded { access: self.clone(), effect: Some(Box::pin(effect)), other_task: None }
    }

    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }
}

struct Guarded<F> {
    access: Access,
    effect: Option<Pin<Box<F>>>,
    /// Set once it has been polled outside the driver's task.
    other_task: Option<OtherTask>,
}

struct OtherTask {
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
    waker: Arc<CountedWaker>,
}

/// An effect that has been woken still looks parked until it is polled. This counts it meanwhile, so that the driver
/// does not release the run over a decision that the effect has yet to act on.
struct CountedWaker {
    wakeup: Arc<Wakeup>,
    is_counted: AtomicBool,
    task: AtomicWaker,
}

impl Wake for CountedWaker {
    fn wake(self: Arc<Self>) {
        if !self.is_counted.swap(true, Ordering::SeqCst) {
            self.wakeup.unpolled.fetch_add(1, Ordering::SeqCst);
        }
        self.task.wake();
    }
}

impl CountedWaker {
    /// With `for_good`, later wake-ups are not counted either.
    fn uncount(&self, for_good: bool) {
        if self.is_counted.swap(for_good, Ordering::SeqCst) {
            self.wakeup.unpolled.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl OtherTask {
    fn new(access: &Access) -> Self {
        let wakeup = access.shared.wakeup.clone();
        let waker = CountedWaker { wakeup, is_counted: AtomicBool::new(false), task: AtomicWaker::new() };
        Self { closed: Box::pin(access.closed.clone().cancelled_owned()), waker: Arc::new(waker) }
    }
}

impl<F> Guarded<F> {
    fn drop_effect(&mut self) {
        if self.effect.is_none() {
            return;
        }
        let _exclusive = self.access.shared.exclusive.lock();
        self.effect = None;
        if let Some(other_task) = self.other_task.take() {
            other_task.waker.uncount(true);
            self.access.shared.wake_driver();
        }
    }
}

impl<F> Drop for Guarded<F> {
    fn drop(&mut self) {
        self.drop_effect();
    }
}

impl<F: Future> Future for Guarded<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let shared = this.access.shared.clone();
        let is_in_driver = shared.exclusive.is_owned_by_current_thread() && this.other_task.is_none();
        let _exclusive = shared.exclusive.lock();

        let polled = match &mut this.effect {
            None => Poll::Ready(None),
            Some(_) if this.access.closed.is_cancelled() => Poll::Ready(None),
            Some(effect) if is_in_driver => effect.as_mut().poll(cx).map(Some),
            Some(effect) => {
                let other_task = this.other_task.get_or_insert_with(|| OtherTask::new(&this.access));
                // This only asks for a wake-up at the close, which cannot come while the lock is held.
                let _ = other_task.closed.as_mut().poll(cx);
                if let Some(waiting_tasks) = &mut shared.lock().releasing {
                    waiting_tasks.push(cx.waker().clone());
                    return Poll::Pending;
                }
                other_task.waker.task.register(cx.waker());
                other_task.waker.uncount(false);
                let waker = Waker::from(other_task.waker.clone());
                let polled = effect.as_mut().poll(&mut task::Context::from_waker(&waker));
                shared.wake_driver();
                polled.map(Some)
            }
        };
        if polled.is_ready() {
            this.drop_effect();
        }
        polled
    }
}
