//! What this process's runs are doing, for the requests that follow them. A run never waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepkeep_core::{EffectId, Entry};
use stepkeep_engine::Event;
use tokio::sync::broadcast::{self, error::RecvError};

/// How often a follower asks the store for what other processes have done.
const POLL: Duration = Duration::from_millis(250);

const CAPACITY: usize = 1024;

#[derive(Clone)]
pub(crate) enum News {
    /// A try begins, and so does its text.
    Began(EffectId),
    /// It came `after` the record at this position.
    Text { effect: EffectId, text: String, after: u64 },
    /// The follower has fallen behind, and missed some text.
    Gap,
    /// The store may have more.
    Look,
}

#[derive(Default)]
pub(crate) struct Live(Mutex<HashMap<String, broadcast::Sender<News>>>);

pub(crate) struct Follower {
    live: Arc<Live>,
    run: String,
    news: broadcast::Receiver<News>,
}

impl Live {
    pub(crate) fn follow(self: &Arc<Self>, run: &str) -> Follower {
        let news = self.0.lock().entry(run.into()).or_insert_with(|| broadcast::Sender::new(CAPACITY)).subscribe();
        Follower { live: self.clone(), run: run.into(), news }
    }

    pub(crate) fn tell(&self, run: &str, event: &Event<'_>, after: u64) {
        let Some(followers) = self.0.lock().get(run).cloned() else { return };
        let _ = followers.send(match event {
            Event::Text { effect, text, .. } => News::Text { effect: (*effect).clone(), text: (*text).into(), after },
            Event::Recorded(record) => match &record.entry {
                Entry::EffectStarted { id, .. } => News::Began(id.clone()),
                _ => News::Look,
            },
            Event::Loaded(_) | Event::Items { .. } => return,
        });
    }
}

impl Follower {
    /// All that has gathered, and at least one.
    pub(crate) async fn next(&mut self) -> Vec<News> {
        let first = match tokio::time::timeout(POLL, self.news.recv()).await {
            Ok(Ok(news)) => news,
            Ok(Err(RecvError::Lagged(_))) => News::Gap,
            Ok(Err(RecvError::Closed)) | Err(_) => News::Look,
        };
        [first].into_iter().chain(self.gathered()).collect()
    }

    pub(crate) fn gathered(&mut self) -> Vec<News> {
        (0..self.news.len().min(CAPACITY + 1)).map(|_| self.news.try_recv().unwrap_or(News::Gap)).collect()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut runs = self.live.0.lock();
        if runs.get(&self.run).is_some_and(|followers| followers.receiver_count() == 1) {
            runs.remove(&self.run);
        }
    }
}
