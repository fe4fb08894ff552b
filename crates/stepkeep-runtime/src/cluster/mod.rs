//! Models, across the machines that share a PostgreSQL store.

mod limits;
mod nodes;

use std::sync::Arc;

use stepkeep_llm::{Class, ModelError, Models};
use stepkeep_store::{PostgresStore, StoreError};

pub use self::nodes::Node;

/// Adds the provider `nodes`, and makes the limits of pools hold for all processes together.
pub(crate) fn join(models: &mut Models, store: &Arc<PostgresStore>) {
    models.providers.insert(nodes::PROVIDER.into(), Arc::new(nodes::Nodes(store.clone())));
    let store = store.clone();
    models.wrap = Some(Box::new(move |spec, model| limits::shared(&store, spec, model)));
}

fn unavailable(error: StoreError) -> ModelError {
    ModelError::new(Class::Transient, error.to_string())
}
