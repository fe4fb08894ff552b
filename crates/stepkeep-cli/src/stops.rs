//! SIGINT and SIGTERM.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// Counts the signals that have asked this process to stop, since it began to listen.
#[derive(Clone)]
pub(crate) struct Stops {
    count: watch::Receiver<u32>,
    first: CancellationToken,
}

impl Stops {
    pub(crate) fn listen() -> Result<Self, Error> {
        Self::new(true)
    }

    /// Only SIGTERM, for a command to which Ctrl+C means something else.
    pub(crate) fn listen_for_termination() -> Result<Self, Error> {
        Self::new(false)
    }

    fn new(with_interrupt: bool) -> Result<Self, Error> {
        let (count, stops) = watch::channel(0);
        let first = CancellationToken::new();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            with_interrupt.then(SignalKind::interrupt).into_iter().chain([SignalKind::terminate()]).map(signal)
        };
        #[cfg(windows)]
        let signals = with_interrupt.then(tokio::signal::windows::ctrl_c);
        for signal in signals {
            let (mut signal, count, first) = (signal.map_err(Error::System)?, count.clone(), first.clone());
            tokio::spawn(async move {
                while signal.recv().await.is_some() && !count.is_closed() {
                    count.send_modify(|stops| *stops += 1);
                    first.cancel();
                }
            });
        }
        Ok(Self { count: stops, first })
    }

    pub(crate) fn count(&self) -> u32 {
        *self.count.borrow()
    }

    pub(crate) async fn next(&mut self) {
        let _ = self.count.changed().await;
    }

    /// A token that the first signal cancels.
    pub(crate) fn first(&self) -> CancellationToken {
        self.first.clone()
    }

    pub(crate) async fn second(&self) {
        if self.count.clone().wait_for(|count| *count > 1).await.is_err() {
            std::future::pending().await
        }
    }
}
