//! Results that calls share through the store. A cache that fails is only a miss.

use serde_json::json;
use stepkeep_core::{Attachment, Data, EffectId, Entry, Progress, json};
use stepkeep_store::Cached;

use super::Context;
use crate::live::{Activity, Live};
use crate::{Cache, Call};

impl Context {
    /// Asked before the hooks, since nothing may be awaited between their verdict and the call.
    pub(super) async fn cache_get(&self, id: &EffectId, call: &Call) -> Option<Data> {
        let cache = call.cache.as_ref()?;
        if self.is_in_verify() {
            return None;
        }
        // Whoever tries again wants another answer than last time.
        let is_first_try = |live: &Live| {
            let is_first_attempt = live.run.visit(id.visit).is_some_and(|visit| {
                !visit.lineage.after_fork_point && visit.retries.keys().all(|part| !id.key.starts_with(part))
            });
            is_first_attempt
                && !live.revived
                && live.run.effect(id).is_some_and(|effect| effect.progress == Progress::Requested)
        };
        if !is_first_try(&self.shared.lock()) {
            return None;
        }
        let key = self.cache_key(id, cache)?;
        let _in_call = self.shared.begin(Activity::InCall);
        let cached = self.shared.engine.store.cache_get(&key).await.ok()??;
        (self.now() < cached.expires.min(cached.made.plus(cache.lasts))).then_some(cached.value)
    }

    /// Returns whether the effect has its result now.
    pub(super) fn answer_from_cache(&self, id: &EffectId, cached: Option<Data>) -> bool {
        let Some(output) = cached else { return false };
        if self.with_run(|run| run.effect(id).is_none_or(|effect| effect.rewritten)) {
            return false;
        }
        self.shared.record(Entry::EffectFinished { id: id.clone(), output, usage: None, reused: false, cached: true });
        true
    }

    /// Keeps the result as the journal has it, with its credentials replaced.
    pub(super) async fn cache_put(&self, id: &EffectId, call: &Call) {
        let Some(cache) = &call.cache else { return };
        let progress = self.with_run(|run| run.effect(id).map(|effect| effect.progress.clone()));
        let (Some(Progress::Done(Ok(value))), Some(key)) = (progress, self.cache_key(id, cache)) else { return };
        // An attachment goes with this run, and the one that took the result might outlast it.
        if (call.is_result)(&value) && !Attachment::is_in(&value) {
            let cached = Cached { value, made: self.now(), expires: self.now().plus(cache.lasts) };
            let _ = self.shared.engine.store.cache_put(&self.run().id, &key, cached).await;
        }
    }

    /// `None` for a request that a hook or a person has changed.
    fn cache_key(&self, id: &EffectId, cache: &Cache) -> Option<String> {
        let hash = self.with_run(|run| {
            run.effect(id).filter(|effect| !effect.rewritten).map(|effect| effect.purpose.hash.clone())
        })?;
        let (settings, secrets) = (&self.run().settings, self.run_secrets());
        let mut equal = vec![json!(hash), cache.scope.clone(), json!(settings.user)];
        // A function may read these, and nothing tells whether it does.
        if settings.context.is_some() || !secrets.is_empty() {
            equal.push(json!([settings.context, secrets.to_data()]));
        }
        Some(json::digest(&equal.into()))
    }
}
