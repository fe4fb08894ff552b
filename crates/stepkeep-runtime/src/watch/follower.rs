//! A run's journal as it grows, with the text that models are writing in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use stepkeep_core::{EffectId, Record};
use stepkeep_engine::Engine;
use stepkeep_store::StoreError;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

use crate::people::JournalView;
use crate::worker::{Following, Notification};
use crate::{Error, Permission, Person};

/// How long after the last new record a follower is given an empty list.
const SETTLE_DELAY: Duration = Duration::from_millis(250);
const PAGE: usize = 256;
/// Past this many pieces that wait for their record, text is dropped.
const MAX_TEXTS: usize = 2048;

pub enum Update {
    Record(Box<Record>),
    Text(Text),
}

/// Provisional, and seen only in the process that drives the run.
#[derive(Clone)]
pub struct Text {
    pub effect: EffectId,
    /// How many bytes of the same try came before it.
    pub offset: usize,
    pub text: String,
}

pub struct Follower {
    engine: Engine,
    following: Following,
    /// How long it waits for a notification before it reads the store anyway.
    recheck_after: Duration,
    /// The position of the last record given out.
    after: u64,
    /// `None` for one that ends at the last record that there is now.
    notifications: Option<Receiver<Notification>>,
    /// Each waits for the record that it came after.
    texts: VecDeque<(u64, Text)>,
    store_may_have_more: bool,
    user: Option<UserReader>,
}

/// A user's view is made from the journal's start, wherever they begin to read.
struct UserReader {
    person: Arc<Person>,
    view: JournalView,
    after: u64,
}

impl UserReader {
    fn show(&mut self, update: Update) -> Option<Update> {
        match update {
            Update::Record(record) => self
                .view
                .show(*record)
                .filter(|record| record.seq > self.after)
                .map(|record| Update::Record(record.into())),
            Update::Text(text) => self.view.shows_text_of(&text.effect).then_some(Update::Text(text)),
        }
    }
}

impl Follower {
    pub(crate) fn new(engine: Engine, following: Following, after: u64) -> Self {
        let (notifications, mut texts) = following.job.subscribe();
        // One who reconnects in the middle of a call has had its beginning.
        texts.retain(|(began, _)| *began > after);
        Self {
            engine,
            notifications: Some(notifications),
            following,
            recheck_after: Duration::ZERO,
            after,
            texts: texts.into(),
            store_may_have_more: true,
            user: None,
        }
    }

    /// It finds only this user's own run, and gives only their view of it.
    pub(crate) fn for_user(self, person: Arc<Person>) -> Self {
        let user = Some(UserReader { person, view: JournalView::default(), after: self.after });
        Self { after: 0, user, ..self }
    }

    /// Ends it at the last record that there is now.
    pub fn without_waiting(self) -> Self {
        Self { notifications: None, texts: VecDeque::new(), ..self }
    }

    pub(super) fn position(&self) -> u64 {
        self.after
    }

    /// What has happened since the last call, or `None` once the run has ended. A moment after the last record, after any
    /// other change, at a stop and twice a minute, the list is empty, so that the caller can look at other things.
    /// Dropping the future loses nothing.
    pub fn updates(&mut self) -> BoxFuture<'_, Result<Option<Vec<Update>>, Error>> {
        Box::pin(async move {
            if !self.store_may_have_more {
                self.await_notification().await;
            }
            let updates = if self.store_may_have_more { self.read_store().await? } else { Some(self.due_texts()) };
            let Some(user) = &mut self.user else { return Ok(updates) };
            Ok(updates.map(|updates| updates.into_iter().filter_map(|update| user.show(update)).collect()))
        })
    }

    async fn await_notification(&mut self) {
        let notification = match &mut self.notifications {
            Some(notifications) => {
                tokio::time::timeout(self.recheck_after, notifications.recv()).await.ok().and_then(Result::ok)
            }
            None => None,
        };
        self.take(notification.unwrap_or(Notification::Changed));
        self.take_notifications();
    }

    async fn read_store(&mut self) -> Result<Option<Vec<Update>>, Error> {
        // A failed run that this process is about to resume has not ended.
        let is_driven_here = self.following.job.is_driving();
        let (store, id) = (self.engine.store(), &self.following.job.id);
        let run = store.summary(id).await?;
        // A caller may take the first empty list after some records to mean that the run has come to rest.
        self.recheck_after = if run.last_seq > self.after { SETTLE_DELAY } else { self.following.recheck_after(&run) };
        if self.user.as_ref().is_some_and(|user| !user.person.may(Permission::ReadOwn) || !user.person.can_see(&run)) {
            return Err(StoreError::NoSuchRun(id.clone()).into());
        }
        let records = if run.last_seq > self.after { store.read(id, self.after, PAGE).await? } else { Vec::new() };
        let has_ended = run.status.has_ended() && !is_driven_here;
        if records.is_empty() && (has_ended || self.notifications.is_none()) {
            return Ok(None);
        }

        self.store_may_have_more = records.len() == PAGE || has_ended;
        // Text is sent before the record that ends its call, so none that belongs among these is still to come.
        self.take_notifications();
        let mut updates = self.due_texts();
        for record in records {
            self.after = record.seq;
            updates.push(Update::Record(record.into()));
            updates.extend(self.due_texts());
        }
        Ok(Some(updates))
    }

    fn take_notifications(&mut self) {
        let waiting = self.notifications.as_ref().map_or(0, Receiver::len);
        for _ in 0..waiting {
            match self.notifications.as_mut().map(Receiver::try_recv) {
                Some(Ok(notification)) => self.take(notification),
                Some(Err(TryRecvError::Lagged(_))) => self.take(Notification::Changed),
                _ => return,
            }
        }
    }

    fn take(&mut self, notification: Notification) {
        match notification {
            Notification::Text { text, after } if self.texts.len() < MAX_TEXTS => self.texts.push_back((after, text)),
            Notification::Text { .. } | Notification::Changed => self.store_may_have_more = true,
        }
    }

    fn due_texts(&mut self) -> Vec<Update> {
        let due = self.texts.partition_point(|(after, _)| *after <= self.after);
        self.texts.drain(..due).map(|(_, text)| Update::Text(text)).collect()
    }
}
