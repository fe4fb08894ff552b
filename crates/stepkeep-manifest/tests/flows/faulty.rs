//! One process's way to the store, on which anything can go wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stepkeep_core::{Record, Reused, Status, Timestamp, Write};
use stepkeep_store::{
    Amendment, Appended, Batch, Cached, Claim, Conversations, Created, DueQuery, Families, Filter, Header, Index, Item,
    Items, Lease, Ledger, ListedItem, Mail, MemoryStore, Owner, Posted, Result, Store, StoreError, Summary, Taken,
};
use tokio::sync::Notify;
use tokio::time::sleep;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contact {
    Append,
    OtherWrite,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    DiesBefore,
    DiesAfter,
    /// It commits, and the store cannot say so.
    Unclear,
    /// It does not commit, and the store cannot say so.
    Lost,
    /// It commits this long after the process has given up on an answer.
    Late(Duration),
    /// It fails, and the store says so.
    Refused,
}

/// How one request fares.
#[derive(Default)]
pub(crate) struct Trip {
    pub(crate) there: Duration,
    pub(crate) back: Duration,
    pub(crate) fault: Option<Fault>,
}

pub(crate) struct Faulty {
    pub(crate) inner: Arc<MemoryStore>,
    pub(crate) died: Notify,
    plan: Box<dyn Fn(Contact) -> Trip + Send + Sync>,
}

impl Faulty {
    pub(crate) fn new(store: &MemoryStore, plan: impl Fn(Contact) -> Trip + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { inner: Arc::new(store.connect()), died: Notify::new(), plan: Box::new(plan) })
    }

    async fn reach<T, F>(&self, contact: Contact, request: impl FnOnce(Arc<MemoryStore>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (Trip { there, back, fault }, request) = ((self.plan)(contact), request(self.inner.clone()));
        let unclear = || Err(StoreError::Unclear("the connection broke".into()));
        travel(there).await;
        let answer = match fault {
            None => request.await,
            Some(Fault::Refused) => Err(StoreError::Failed("it is down".into())),
            Some(Fault::Lost) => unclear(),
            Some(Fault::Unclear) => request.await.and_then(|_| unclear()),
            Some(Fault::Late(delay)) => {
                tokio::spawn(async move {
                    sleep(delay).await;
                    drop(request.await);
                });
                unclear()
            }
            Some(death) => {
                if death == Fault::DiesAfter {
                    drop(request.await);
                }
                self.died.notify_one();
                std::future::pending().await
            }
        };
        travel(back).await;
        answer
    }
}

async fn travel(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

#[async_trait]
impl Store for Faulty {
    async fn append(&self, lease: &Lease, batch: &Batch) -> Result<Appended> {
        let (lease, batch) = (lease.clone(), batch.clone());
        self.reach(Contact::Append, |store| async move { store.append(&lease, &batch).await }).await
    }
    async fn create(&self, header: Header, first: Record) -> Result<bool> {
        self.reach(Contact::OtherWrite, |store| async move { Store::create(&*store, header, first).await }).await
    }
    async fn create_to_drive(&self, header: Header, first: Record) -> Result<Created> {
        let both = |store: Arc<MemoryStore>| async move {
            let id = header.id.clone();
            match Store::create(&*store, header, first).await? {
                true => Ok(Created::New(store.claim(&id, false).await?.taken())),
                false => Ok(Created::IdTaken),
            }
        };
        self.reach(Contact::OtherWrite, both).await
    }
    async fn claim_due(&self, due: DueQuery) -> Result<Vec<Taken>> {
        self.reach(Contact::OtherWrite, |store| async move { store.claim_due(due).await }).await
    }
    async fn claim(&self, id: &str, revive: bool) -> Result<Claim> {
        let id = id.to_owned();
        self.reach(Contact::OtherWrite, |store| async move { store.claim(&id, revive).await }).await
    }
    async fn amend(&self, id: &str, amendment: Amendment) -> Result<bool> {
        let id = id.to_owned();
        self.reach(Contact::OtherWrite, |store| async move { store.amend(&id, amendment).await }).await
    }
    fn index(&self) -> &dyn Index {
        self.inner.index()
    }
    fn attachments(&self) -> &dyn stepkeep_store::Attachments {
        self.inner.attachments()
    }

    fn items(&self) -> &dyn Items {
        self
    }
    async fn abandon(&self, lease: &Lease) -> Result<()> {
        let lease = lease.clone();
        self.reach(Contact::OtherWrite, |store| async move { store.abandon(&lease).await }).await
    }
    async fn post(&self, id: &str, mail: Mail) -> Result<Posted> {
        let id = id.to_owned();
        self.reach(Contact::OtherWrite, |store| async move { store.post(&id, mail).await }).await
    }
    async fn inbox(&self, id: &str) -> Result<Vec<(u64, Mail)>> {
        let id = id.to_owned();
        self.reach(Contact::Read, |store| async move { store.inbox(&id).await }).await
    }
    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Record>> {
        let id = id.to_owned();
        self.reach(Contact::Read, |store| async move { store.read(&id, after, limit).await }).await
    }
    async fn count(&self, status: Status) -> Result<u64> {
        self.inner.count(status).await
    }
    async fn backlog(&self) -> Result<u64> {
        self.inner.backlog().await
    }
    async fn last_end_number(&self, flow: &str) -> Result<u64> {
        self.inner.last_end_number(flow).await
    }
    fn families(&self) -> &dyn Families {
        self
    }
    async fn owners(&self) -> Result<Vec<Owner>> {
        self.inner.owners().await
    }
    fn conversations(&self) -> &dyn Conversations {
        self.inner.conversations()
    }
    fn ledger(&self) -> &dyn Ledger {
        self.inner.ledger()
    }
    async fn await_mail(&self, lease: &Lease, after: u64) -> Result<()> {
        self.inner.await_mail(lease, after).await
    }
    async fn checkpoint(&self, id: &str) -> Result<Option<String>> {
        self.inner.checkpoint(id).await
    }
    async fn summary(&self, id: &str) -> Result<Summary> {
        self.inner.summary(id).await
    }
    async fn list(&self, filter: Filter) -> Result<Vec<Summary>> {
        Store::list(&*self.inner, filter).await
    }
    async fn remove(&self, id: &str) -> Result<bool> {
        self.inner.remove(id).await
    }
    async fn cache_put(&self, id: &str, key: &str, cached: Cached) -> Result<()> {
        self.inner.cache_put(id, key, cached).await
    }
    async fn cache_get(&self, key: &str) -> Result<Option<Cached>> {
        self.inner.cache_get(key).await
    }
    async fn compact(&self) -> Result<()> {
        self.inner.compact().await
    }
}

#[async_trait]
impl Families for Faulty {
    async fn create(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.reach(Contact::OtherWrite, |store| async move { store.families().create(&id).await }).await
    }
    async fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let (id, write) = (id.to_owned(), write.clone());
        self.reach(Contact::Read, |store| async move { store.other_writer(&id, &write, reused).await }).await
    }
    async fn claim_write(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let (id, write) = (id.to_owned(), write.clone());
        self.reach(Contact::OtherWrite, |store| async move { store.claim_write(&id, &write, reused).await }).await
    }
    async fn add_writes(&self, id: &str, writes: &[Write]) -> Result<()> {
        let (id, writes) = (id.to_owned(), writes.to_vec());
        self.reach(Contact::OtherWrite, |store| async move { store.add_writes(&id, &writes).await }).await
    }
    async fn remove_write(&self, id: &str, write: &Write) -> Result<()> {
        let (id, write) = (id.to_owned(), write.clone());
        self.reach(Contact::OtherWrite, |store| async move { store.remove_write(&id, &write).await }).await
    }
}

#[async_trait]
impl Items for Faulty {
    async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        let (namespace, key) = (namespace.to_owned(), key.to_owned());
        self.reach(Contact::Read, |store| async move { store.items().get(&namespace, &key).await }).await
    }
    async fn swap(&self, namespace: &str, key: &str, old: Option<&str>, new: Option<Item>) -> Result<bool> {
        let (namespace, key, old) = (namespace.to_owned(), key.to_owned(), old.map(String::from));
        let swap =
            |store: Arc<MemoryStore>| async move { store.items().swap(&namespace, &key, old.as_deref(), new).await };
        self.reach(Contact::OtherWrite, swap).await
    }
    async fn first(&self, namespace: &str) -> Result<Option<(String, String)>> {
        let namespace = namespace.to_owned();
        self.reach(Contact::Read, |store| async move { store.items().first(&namespace).await }).await
    }
    async fn list(&self, namespace: &str) -> Result<Vec<ListedItem>> {
        let namespace = namespace.to_owned();
        self.reach(Contact::Read, |store| async move { store.items().list(&namespace).await }).await
    }
    async fn of_user(&self, user: &str) -> Result<Vec<ListedItem>> {
        let user = user.to_owned();
        self.reach(Contact::Read, |store| async move { store.items().of_user(&user).await }).await
    }
    async fn remove_expired(&self, now: Timestamp) -> Result<()> {
        self.reach(Contact::OtherWrite, |store| async move { store.items().remove_expired(now).await }).await
    }
}
