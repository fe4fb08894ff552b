//! SIGINT and SIGTERM.

use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::error::Error;

/// Counts the signals that have asked this process to stop, since it began to listen.
#[derive(Clone)]
pub(crate) struct Stops(watch::Receiver<u32>);

impl Stops {
    pub(crate) fn listen() -> Result<Self, Error> {
        let (count, stops) = watch::channel(0);
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [signal(SignalKind::interrupt()), signal(SignalKind::terminate())]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()];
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
        Box::pin(async move { drop(stops.wait_for(|stops| *stops > count).await) })
    }
}
