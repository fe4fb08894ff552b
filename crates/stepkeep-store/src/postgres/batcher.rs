//! One statement for all the requests of a kind that came while the last was under way.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::Db;
use crate::{Result, StoreError};

const MAX_GROUP: usize = 512;

/// Gives one answer for each request, in order.
type Serve<Q, A> = for<'a> fn(&'a Db, &'a [Q]) -> BoxFuture<'a, Result<Vec<A>>>;

type Reply<A> = oneshot::Sender<Result<A>>;

pub(super) struct Batcher<Q, A>(mpsc::UnboundedSender<(Q, Reply<A>)>);

impl<Q: Send + Sync + 'static, A: Send + 'static> Batcher<Q, A> {
    pub(super) fn new(db: &Arc<Db>, serve: Serve<Q, A>) -> Self {
        let (requests, mut queue) = mpsc::unbounded_channel();
        let db = db.clone();
        db.runtime.clone().spawn(async move {
            let mut group = Vec::new();
            while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
                let (requests, replies): (Vec<Q>, Vec<Reply<A>>) = group.drain(..).unzip();
                match serve(&db, &requests).await {
                    Ok(answers) => {
                        for (reply, answer) in replies.into_iter().zip(answers) {
                            let _ = reply.send(Ok(answer));
                        }
                    }
                    // The database refused the statement, maybe because of just one request, so each is tried alone.
                    Err(StoreError::Failed(_)) if requests.len() > 1 => {
                        for (request, reply) in requests.chunks(1).zip(replies) {
                            let _ = reply.send(
                                serve(&db, request).await.and_then(|mut answers| answers.pop().ok_or_else(unanswered)),
                            );
                        }
                    }
                    Err(error) => {
                        for reply in replies {
                            let _ = reply.send(Err(error.clone()));
                        }
                    }
                }
            }
        });
        Self(requests)
    }

    pub(super) async fn ask(&self, request: Q) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((request, reply));
        answer.await.unwrap_or_else(|_| Err(unanswered()))
    }
}

fn unanswered() -> StoreError {
    StoreError::Failed("PostgreSQL left a request without an answer".into())
}
