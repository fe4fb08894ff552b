//! SIGINT and SIGTERM.

use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::error::Error;

/// Counts the signals that have asked this process to stop, since it began to listen.
#[derive(Clone)]
pub(crate) struct Stops(watch::Receiver<u32>);

impl Stops {
    pub(crate) fn listen() -> Result<Self, Error> {
        Self::of(true)
    }

    /// Only SIGTERM, for a command to which Ctrl+C means something else.
    pub(crate) fn listen_for_termination() -> Result<Self, Error> {
        Self::of(false)
    }

    fn of(with_interrupt: bool) -> Result<Self, Error> {
        let (count, stops) = watch::channel(0);
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            with_interrupt.then(SignalKind::interrupt).into_iter().chain([SignalKind::terminate()]).map(signal)
        };
        #[cfg(windows)]
        let signals = with_interrupt.then(tokio::signal::windows::ctrl_c);
        for signal in signals {
            let (mut signal, count) = (signal.map_err(Error::System)?, count.clone());
            tokio::spawn(async move {
                while signal.recv().await.is_some() && !count.is_closed() {
                    count.send_modify(|stops| *stops += 1);
                }
            });
        }
        Ok(Self(stops))
    }

    pub(crate) fn count(&self) -> u32 {
        *self.0.borrow()
    }

    pub(crate) async fn next(&mut self) {
        let _ = self.0.changed().await;
    }

    pub(crate) fn first(&self) -> BoxFuture<'static, ()> {
        self.past(0)
    }

    pub(crate) fn past(&self, count: u32) -> BoxFuture<'static, ()> {
        let mut stops = self.0.clone();
        Box::pin(async move {
            if stops.wait_for(|stops| *stops > count).await.is_err() {
                std::future::pending().await
            }
        })
    }
}
