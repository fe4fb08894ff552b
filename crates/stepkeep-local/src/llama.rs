//! The Llama architecture's forward pass, with a cache that can be cut back to any prefix.

use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::{Embedding, Linear, RmsNorm, VarBuilder, embedding, linear_no_bias, rms_norm};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Config {
    pub(crate) model_type: String,
    pub(crate) vocab_size: usize,
    pub(crate) max_position_embeddings: usize,
    pub(crate) rope_scaling: Option<serde_json::Value>,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f64,
    rope_theta: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
}

pub(crate) struct Llama {
    pub(crate) config: Config,
    embedding: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
    /// The tokens whose keys and values the layers hold.
    read: Vec<u32>,
}

struct Layer {
    before_attention: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    out: Linear,
    before_mlp: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    cache: Option<(Tensor, Tensor)>,
}

/// What all layers need to know of the tokens' positions.
struct Positions {
    start: usize,
    cos: Tensor,
    sin: Tensor,
    mask: Tensor,
}

impl Config {
    fn head_size(&self) -> usize {
        self.hidden_size.checked_div(self.num_attention_heads).unwrap_or(0)
    }
}

impl Llama {
    pub(crate) fn new(config: Config, weights: &VarBuilder<'_>) -> Result<Self> {
        let (hidden, inner, eps) = (config.hidden_size, config.intermediate_size, config.rms_norm_eps);
        let key_value_size = config.head_size().saturating_mul(config.num_key_value_heads);
        let layer = |index: usize| {
            let at = weights.pp(format!("model.layers.{index}"));
            Ok(Layer {
                before_attention: rms_norm(hidden, eps, at.pp("input_layernorm"))?,
                query: linear_no_bias(hidden, hidden, at.pp("self_attn.q_proj"))?,
                key: linear_no_bias(hidden, key_value_size, at.pp("self_attn.k_proj"))?,
                value: linear_no_bias(hidden, key_value_size, at.pp("self_attn.v_proj"))?,
                out: linear_no_bias(hidden, hidden, at.pp("self_attn.o_proj"))?,
                before_mlp: rms_norm(hidden, eps, at.pp("post_attention_layernorm"))?,
                gate: linear_no_bias(hidden, inner, at.pp("mlp.gate_proj"))?,
                up: linear_no_bias(hidden, inner, at.pp("mlp.up_proj"))?,
                down: linear_no_bias(inner, hidden, at.pp("mlp.down_proj"))?,
                cache: None,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let embedding = embedding(config.vocab_size, hidden, weights.pp("model.embed_tokens"))?;
        let head = match config.tie_word_embeddings {
            true => Linear::new(embedding.embeddings().clone(), None),
            false => linear_no_bias(hidden, config.vocab_size, weights.pp("lm_head"))?,
        };
        Ok(Self {
            norm: rms_norm(hidden, eps, weights.pp("model.norm"))?,
            config,
            embedding,
            layers,
            head,
            read: Vec::new(),
        })
    }

    /// Cuts the cache back to the prefix that it shares with `tokens`, and returns the tokens that are still to be read.
    pub(crate) fn rewind<'a>(&mut self, tokens: &'a [u32]) -> &'a [u32] {
        let shared = self.read.iter().zip(tokens).take_while(|(old, new)| old == new).count();
        // The last token is always read again, for its logits.
        self.read.truncate(shared.min(tokens.len().saturating_sub(1)));
        &tokens[self.read.len()..]
    }

    /// Reads more tokens, and returns the logits of the one that follows.
    pub(crate) fn read(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let positions = self.positions(tokens.len())?;
        let mut x = self.embedding.forward(&Tensor::new(tokens, &Device::Cpu)?)?;
        for layer in &mut self.layers {
            x = (layer.attention(&layer.before_attention.forward(&x)?, &self.config, &positions)? + x)?;
            let normed = layer.before_mlp.forward(&x)?;
            x = (layer.down.forward(&(layer.gate.forward(&normed)?.silu()? * layer.up.forward(&normed)?)?)? + x)?;
        }
        self.read.extend(tokens);
        let last = self.norm.forward(&x.narrow(0, tokens.len().saturating_sub(1), 1)?)?;
        self.head.forward(&last)?.squeeze(0)?.to_vec1()
    }

    fn positions(&self, count: usize) -> Result<Positions> {
        let (start, half, theta) = (self.read.len(), self.config.head_size() / 2, self.config.rope_theta);
        let (new, end) = (start..start + count, start + count);
        let angles =
            new.clone().flat_map(|at| (0..half).map(move |pair| at as f32 * theta.powf(-(pair as f32) / half as f32)));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, half))?;
        let mask = new.flat_map(|at| (0..end).map(move |seen| if seen > at { f32::NEG_INFINITY } else { 0.0 }));
        let mask = Tensor::from_iter(mask, &Device::Cpu)?.reshape((count, end))?;
        Ok(Positions { start, cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

impl Layer {
    fn attention(&mut self, x: &Tensor, config: &Config, at: &Positions) -> Result<Tensor> {
        let count = x.dim(0)?;
        let size = config.head_size();
        let (heads, groups) = (config.num_attention_heads, config.num_key_value_heads);
        let by_head =
            |projection: &Linear| projection.forward(x)?.reshape((1, count, (), size))?.transpose(1, 2)?.contiguous();
        let rotated = |projection| candle_nn::rotary_emb::rope(&by_head(projection)?, &at.cos, &at.sin);
        let (query, mut key, mut value) = (rotated(&self.query)?, rotated(&self.key)?, by_head(&self.value)?);
        if let Some((keys, values)) = self.cache.as_ref().filter(|_| at.start > 0) {
            key = Tensor::cat(&[&keys.narrow(2, 0, at.start)?, &key], 2)?.contiguous()?;
            value = Tensor::cat(&[&values.narrow(2, 0, at.start)?, &value], 2)?.contiguous()?;
        }
        self.cache = Some((key.clone(), value.clone()));
        // The heads that share a key are stacked as rows, so the cache is never repeated for them.
        let scores = (query.reshape((1, groups, (), size))?.matmul(&key.t()?)? / (size as f64).sqrt())?;
        let seen = scores.dim(D::Minus1)?;
        let weights =
            candle_nn::ops::softmax_last_dim(&scores.reshape((heads, count, seen))?.broadcast_add(&at.mask)?)?;
        let mixed = weights.reshape((1, groups, (), seen))?.matmul(&value)?;
        self.out.forward(&mixed.reshape((heads, count, size))?.transpose(0, 1)?.reshape((count, ()))?)
    }
}

pub(crate) fn weights(safetensors: Vec<u8>) -> Result<VarBuilder<'static>> {
    VarBuilder::from_buffered_safetensors(safetensors, DType::F32, &Device::Cpu)
}

#[cfg(test)]
mod tests {
    use candle_nn::VarMap;

    use super::*;

    #[test]
    fn a_cached_prefix_gives_the_logits_of_a_fresh_read() {
        let config = serde_json::json!({
            "model_type": "llama", "vocab_size": 10, "max_position_embeddings": 32, "hidden_size": 16, "intermediate_size": 8,
            "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 100.0,
        });
        let random = VarMap::new();
        let weights = VarBuilder::from_varmap(&random, DType::F32, &Device::Cpu);
        let model = || Llama::new(serde_json::from_value(config.clone()).unwrap(), &weights).unwrap();
        let (mut used, tokens) = (model(), [1, 2, 3, 4, 5]);
        let other = used.read(&[1, 2, 9, 9]).unwrap();
        assert_eq!(used.rewind(&tokens), [3, 4, 5]);
        used.read(&[3, 4]).unwrap();
        let (cached, fresh) = (used.read(&[5]).unwrap(), model().read(&tokens).unwrap());
        let is_close = |a: &[f32], b: &[f32]| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-3);
        assert!(is_close(&cached, &fresh) && !is_close(&other, &fresh));
    }
}
