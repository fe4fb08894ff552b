//! Models, across the machines that share a PostgreSQL store.

mod limits;
mod nodes;

use std::sync::{Arc, Weak};

use stepkeep_llm::{Class, ModelError, Models};
use stepkeep_store::{PostgresStore, StoreError};

pub use self::nodes::Node;

/// Adds the provider `nodes`, and makes the limits of pools hold for all processes together.
pub(crate) fn join(models: &mut Models, store: &Arc<PostgresStore>) {
    let store = WeakStore(Arc::downgrade(store));
    models.providers.insert(nodes::PROVIDER.into(), Arc::new(nodes::Nodes(store.clone())));
    models.wrap = Some(Box::new(move |spec, model| limits::with_shared_limits(&store, spec, model)));
}

/// A loaded flow keeps its models after its runtime is dropped. They must not keep the store, and so its leases, alive.
#[derive(Clone)]
struct WeakStore(Weak<PostgresStore>);

impl WeakStore {
    fn get(&self) -> Result<Arc<PostgresStore>, ModelError> {
        self.0.upgrade().ok_or_else(|| {
            ModelError::new(Class::Invalid, "the runtime that loaded this flow has been dropped; load it again")
        })
    }
}

fn unavailable(error: StoreError) -> ModelError {
    ModelError::new(Class::Transient, error.to_string())
}
