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
    Class, Completion, EndpointSpec, Model, ModelError, ModelName, OnText, PoolSpec, Price, PriceList, ProviderSpec,
    Request, provider,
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
    /// Settings for the built-in providers, by name.
    pub provider_specs: BTreeMap<String, ProviderSpec>,
    pub prices: HashMap<ModelName, Price>,
    pub price_list: PriceList,
    /// The longest that a server may say nothing.
    pub stall_timeout: Duration,
    /// Stands between a pool and each of its endpoints.
    pub wrap: Option<Box<Wrap>>,
    /// The pools that have been used so far, by name.
    open: Mutex<HashMap<String, Arc<Pool>>>,
    /// The same for embeddings, so that a key from a command is not fetched for each batch.
    embedders: Mutex<HashMap<String, Vec<Arc<dyn Model>>>>,
}

impl Models {
    pub fn new(env: Env, client: Arc<Client>) -> Self {
        Self {
            env,
            client,
            providers: BTreeMap::new(),
            pools: BTreeMap::new(),
            provider_specs: BTreeMap::new(),
            prices: HashMap::new(),
            price_list: PriceList::default(),
            stall_timeout: Duration::from_secs(300),
            wrap: None,
            open: Mutex::default(),
            embedders: Mutex::default(),
        }
    }

    /// Checks that this process has what they need, such as keys, without calling any.
    pub fn check(&self, names: &[&str]) -> Result<(), ModelError> {
        self.chain(names).into_iter().try_for_each(|name| self.pool(name).map(drop))
    }

    /// The most that a call can cost, wherever it lands, or else the name of a model with no price.
    pub fn estimate(&self, names: &[&str], usage: &Usage) -> Result<u64, String> {
        let mut most = 0;
        for spec in self.reach(names) {
            let cost = self.cost(&spec.model, usage).ok_or_else(|| spec.model.to_string())?;
            most = cost.max(most);
        }
        Ok(most)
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
            match self.first_answer(names, request, on_text).await {
                Ok(mut completion) => {
                    if let Some(usage) = completion.usage {
                        let wasted = completion.wasted.iter().map(|(model, usage)| self.priced(model, *usage));
                        let own = self.priced(&completion.reply.model, usage);
                        completion.usage = Some(wasted.fold(own, |sum, usage| sum + usage));
                    }
                    Ok(completion)
                }
                Err(mut error) => {
                    for (model, usage) in &mut error.wasted {
                        *usage = self.priced(model, *usage);
                    }
                    Err(error)
                }
            }
        })
    }

    /// Makes one try, at the first endpoint that answers.
    pub fn embed<'a>(&'a self, name: &'a str, texts: &'a [String]) -> BoxFuture<'a, Result<Vec<Vec<f32>>, ModelError>> {
        Box::pin(async move {
            let mut failed = ModelError::new(Class::Invalid, "no model is named");
            for model in self.embedders(name)? {
                match model.embed(texts).await {
                    Err(error) if error.is_endpoint_fault() => failed = error,
                    result => return result,
                }
            }
            Err(failed)
        })
    }

    async fn first_answer(
        &self,
        names: &[&str],
        request: &Request,
        on_text: OnText<'_>,
    ) -> Result<Completion, ModelError> {
        let (chain, mut failed) = (self.chain(names), None::<ModelError>);
        for (at, name) in chain.iter().enumerate() {
            match self.pool(name)?.complete(request, at + 1 < chain.len(), on_text).await {
                Ok(mut completion) => {
                    completion.wasted.extend(failed.into_iter().flat_map(|failed| failed.wasted));
                    return Ok(completion);
                }
                // An overflow falls back too, since another model may have a larger context.
                Err(error) if !error.is_endpoint_fault() && error.class != Class::Overflow => {
                    return Err(error.with_waste_of(failed));
                }
                Err(error) => failed = Some(error.merged_with(failed)),
            }
        }
        Err(failed.unwrap_or(ModelError::new(Class::Invalid, "no model is named")))
    }

    /// Sets the cost. The user's own price comes first, then what the provider says it charged, then the price list.
    fn priced(&self, model: &str, usage: Usage) -> Usage {
        match model.parse() {
            Ok(model) if usage.cost_nano_usd.is_none() || self.prices.contains_key(&model) => {
                Usage { cost_nano_usd: self.cost(&model, &usage), ..usage }
            }
            _ => usage,
        }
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
                let mut own = self.provider_specs.get(&spec.model.provider).cloned().unwrap_or_default();
                // The key and the headers that were given for one address are not for another.
                if own.base_url.is_some() && spec.base_url.is_some() && own.base_url != spec.base_url {
                    own = ProviderSpec::default();
                }
                own.base_url = spec.base_url.clone().or(own.base_url);
                own.api_key_env = spec.api_key_env.clone().or(own.api_key_env);
                let address = provider::address(&spec.model, &own, &self.env)?;
                Ok(Arc::new(Remote::new(spec.model.clone(), address, self.client.clone(), self.stall_timeout)))
            }
        }
    }

    /// `None` for a model with no price.
    pub fn cost(&self, model: &ModelName, usage: &Usage) -> Option<u64> {
        let own = self.prices.get(model).copied().or_else(|| self.providers.get(&model.provider)?.price(&model.name));
        own.map(|price| price.nano_usd(usage)).or_else(|| self.price_list.cost(model, usage))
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

    fn embedders(&self, name: &str) -> Result<Vec<Arc<dyn Model>>, ModelError> {
        let mut embedders = self.embedders.lock();
        if let Some(models) = embedders.get(name) {
            return Ok(models.clone());
        }
        let models = self.endpoints(name)?.iter().map(|spec| self.model(spec)).collect::<Result<Vec<_>, _>>()?;
        embedders.insert(name.into(), models.clone());
        Ok(models)
    }

    fn pool(&self, name: &str) -> Result<Arc<Pool>, ModelError> {
        let mut open = self.open.lock();
        if let Some(pool) = open.get(name) {
            return Ok(pool.clone());
        }
        let specs = self.endpoints(name)?;
        let mut endpoints = Vec::new();
        for spec in &specs {
            let mut model = self.model(spec)?;
            if let Some(wrap) = &self.wrap {
                model = wrap(spec, model);
            }
            endpoints.push((spec, model));
        }
        let pool = Pool::new(endpoints);
        open.insert(name.into(), pool.clone());
        Ok(pool)
    }
}
