//! OpenAI's Embeddings, which most servers of such models speak too.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Class, ModelError};

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

pub(crate) fn encode(model: &str, texts: &[String]) -> Value {
    json!({"model": model, "input": texts, "encoding_format": "float"})
}

/// One vector for each text that was sent, in their order. `texts` is how many were sent.
pub(crate) fn decode(body: &[u8], texts: usize) -> Result<Vec<Vec<f32>>, ModelError> {
    let unreadable = |why: String| ModelError::new(Class::Invalid, format!("its embeddings cannot be read: {why}"));
    let Answer { mut data } = serde_json::from_slice(body).map_err(|error| unreadable(error.to_string()))?;
    if data.len() != texts {
        return Err(unreadable(format!("there are {} for {texts} texts", data.len())));
    }
    data.sort_by_key(|item| item.index);
    Ok(data.into_iter().map(|item| item.embedding).collect())
}

pub(crate) fn unsupported() -> ModelError {
    ModelError::new(Class::Invalid, "it gives no embeddings; name a model behind an OpenAI-compatible endpoint")
}
