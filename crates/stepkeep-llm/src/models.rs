//! From the names that an agent gives to the pools that answer for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepkeep_core::{Env, Usage, did_you_mean};
use stepkeep_http::Client;

use crate::pool::Pool;
use crate::remote::Remote;
use crate::{
    Class, Completion, EndpointSpec, Model, ModelError, ModelName, OnText, PoolSpec, Price, Request, price, provider,
};

/// A source of models that are not behind one of the built-in wire formats.
pub trait Provider: Send + Sync {
    /// Must be quick: a download or a connection belongs in the first call.
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError>;

    fn price(&self, _name: &str) -> Option<Price> {
        None
    }
}

type Wrap = dyn Fn(&EndpointSpec, Arc<dyn Model>) -> Arc<dyn Model> + Send + Sync;

/// Its methods take `names`: a model or a pool, and then those to fall back to.
pub struct Models {
    env: Env,
    client: Arc<Client>,
    pub providers: BTreeMap<String, Arc<dyn Provider>>,
    pub pools: BTreeMap<String, PoolSpec>,
    pub prices: HashMap<ModelName, Price>,
    /// The longest that a server may say nothing.
    pub stall_timeout: Duration,
    /// Stands between a pool and each of its endpoints.
    pub wrap: Option<Box<Wrap>>,
    open: Mutex<HashMap<String, Arc<Pool>>>,
}

impl Models {
    pub fn new(env: Env, client: Arc<Client>) -> Self {
        Self {
            env,
            client,
            providers: BTreeMap::new(),
            pools: BTreeMap::new(),
            prices: HashMap::new(),
            stall_timeout: Duration::from_secs(300),
            wrap: None,
            open: Mutex::default(),
        }
    }

    /// Says what this process lacks for them, without calling any.
    pub fn check(&self, names: &[&str]) -> Result<(), ModelError> {
        self.chain(names).into_iter().try_for_each(|name| self.pool(name).map(drop))
    }

    /// The most that a call can cost, wherever it lands, or else the name of a model with no price.
    pub fn estimate(&self, names: &[&str], usage: &Usage) -> Result<u64, String> {
        self.reach(names)
            .map(|spec| self.cost(&spec.model, usage).ok_or(spec.model.to_string()))
            .try_fold(0, |most, cost| Ok(cost?.max(most)))
    }

    /// Every endpoint that a call can land on.
    pub fn reach<'a>(&'a self, names: &[&'a str]) -> impl Iterator<Item = EndpointSpec> + use<'a> {
        self.chain(names).into_iter().flat_map(|name| self.endpoints(name).unwrap_or_default())
    }

    /// Makes one try: it goes down the endpoints and the fallbacks until one answers.
    pub fn complete<'a>(
        &'a self,
        names: &'a [&'a str],
        request: &'a Request,
        on_text: OnText<'a>,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        Box::pin(async move {
            let (chain, mut failed) = (self.chain(names), None::<ModelError>);
            for (at, name) in chain.iter().enumerate() {
                match self.pool(name)?.complete(request, at + 1 < chain.len(), on_text).await {
                    Ok(mut completion) => {
                        if let (Some(usage), Ok(model)) = (&mut completion.usage, completion.turn.model.parse()) {
                            // What the provider says that it charged is better than a price list.
                            let listed = (usage.cost_nano_usd.is_none() || self.prices.contains_key(&model))
                                .then(|| self.cost(&model, usage));
                            usage.cost_nano_usd = listed.unwrap_or(usage.cost_nano_usd);
                        }
                        return Ok(completion);
                    }
                    // Another model may read more.
                    Err(error) if !error.is_the_endpoints() && error.class != Class::Overflow => return Err(error),
                    Err(error) => failed = Some(failed.map_or(error.clone(), |earlier| earlier.or(error))),
                }
            }
            Err(failed.unwrap_or(ModelError::new(Class::Invalid, "no model is named")))
        })
    }

    /// The endpoints of a pool, or the one of a model.
    pub fn endpoints(&self, name: &str) -> Result<Vec<EndpointSpec>, ModelError> {
        match (self.pools.get(name), name.parse::<ModelName>()) {
            (Some(pool), _) if pool.endpoints.is_empty() => {
                Err(ModelError::new(Class::Invalid, format!("the pool `{name}` has no endpoints")))
            }
            (Some(pool), _) => Ok(pool.endpoints.clone()),
            (None, Err(mut error)) if !self.pools.is_empty() => {
                error.message +=
                    &format!(", or name a pool: {}", did_you_mean(name, self.pools.keys().map(String::as_str)));
                Err(error)
            }
            (None, model) => Ok(vec![model?.into()]),
        }
    }

    pub fn model(&self, spec: &EndpointSpec) -> Result<Arc<dyn Model>, ModelError> {
        match self.providers.get(&spec.model.provider) {
            Some(provider) => provider.model(&spec.model.name),
            None if spec.model.provider == "local" => {
                let message =
                    "this build has no `local` provider; name another model, or build with the `local` feature";
                Err(ModelError::new(Class::Invalid, message))
            }
            None if spec.model.provider == "nodes" => {
                Err(ModelError::new(Class::Invalid, "compute nodes need a PostgreSQL store"))
            }
            None => {
                let address =
                    provider::address(&spec.model, spec.base_url.as_deref(), spec.api_key_env.as_deref(), &self.env)?;
                Ok(Arc::new(Remote {
                    model: spec.model.clone(),
                    address,
                    client: self.client.clone(),
                    stall_timeout: self.stall_timeout,
                }))
            }
        }
    }

    /// `None` for a model with no price.
    pub fn cost(&self, model: &ModelName, usage: &Usage) -> Option<u64> {
        let own = self.prices.get(model).copied().or_else(|| self.providers.get(&model.provider)?.price(&model.name));
        own.map(|price| price.nano_usd(usage)).or_else(|| price::listed(model, usage))
    }

    /// Each name once, followed by its own fallbacks.
    fn chain<'a>(&'a self, names: &[&'a str]) -> Vec<&'a str> {
        let (mut chain, mut next) = (Vec::new(), names.iter().rev().copied().collect::<Vec<_>>());
        while let Some(name) = next.pop() {
            if !chain.contains(&name) {
                chain.push(name);
                next.extend(
                    self.pools.get(name).into_iter().flat_map(|pool| pool.fallback.iter().rev().map(String::as_str)),
                );
            }
        }
        chain
    }

    fn pool(&self, name: &str) -> Result<Arc<Pool>, ModelError> {
        let mut open = self.open.lock();
        if let Some(pool) = open.get(name) {
            return Ok(pool.clone());
        }
        let specs = self.endpoints(name)?;
        let wrapped = |spec| Ok((spec, self.wrap.iter().fold(self.model(spec)?, |model, wrap| wrap(spec, model))));
        let pool = Pool::new(specs.iter().map(wrapped).collect::<Result<_, ModelError>>()?);
        Ok(open.entry(name.into()).or_insert(pool).clone())
    }
}
