//! Where one model is reached, and with which headers.

use stepkeep_core::Secrets;
use stepkeep_http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use stepkeep_http::{Method, Request, Url};

use crate::key::Key;
use crate::wire::Wire;
use crate::{Class, ModelError, embeddings};

pub(crate) struct Address {
    pub(crate) wire: Wire,
    pub(crate) base: Url,
    /// Vertex AI has paths of its own.
    pub(crate) is_vertex: bool,
    /// The name of the header that carries the key, and the key. In `authorization` it is sent as a bearer token.
    pub(crate) key: Option<(&'static str, Key)>,
    pub(crate) headers: Vec<(String, String)>,
}

impl Address {
    /// `wire` can differ from `self.wire`, since a profile may switch formats after a refusal.
    pub(crate) fn to_complete(&self, wire: Wire, model: &str, key: Option<&str>) -> Result<Request, ModelError> {
        let gemini = format!("models/{}:streamGenerateContent", model.trim_start_matches("models/"));
        let path = match wire {
            Wire::Anthropic if self.is_vertex => format!("publishers/anthropic/models/{model}:streamRawPredict"),
            Wire::Gemini if self.is_vertex => format!("publishers/google/{gemini}"),
            Wire::Chat(_) if self.is_vertex => "endpoints/openapi/chat/completions".into(),
            Wire::Chat(_) => "chat/completions".into(),
            Wire::Responses => "responses".into(),
            Wire::Anthropic => "v1/messages".into(),
            Wire::Harmony => "completions".into(),
            Wire::Gemini => format!("v1beta/{gemini}"),
        };
        let mut request = self.request(Method::POST, &path, key)?;
        if wire == Wire::Gemini {
            request.url_mut().query_pairs_mut().append_pair("alt", "sse");
        }
        Ok(request)
    }

    pub(crate) fn to_embed(&self, key: Option<&str>) -> Result<Request, ModelError> {
        match self.wire {
            Wire::Chat(_) | Wire::Responses | Wire::Harmony => self.request(Method::POST, "embeddings", key),
            Wire::Anthropic | Wire::Gemini => Err(embeddings::unsupported()),
        }
    }

    pub(crate) fn to_list_models(&self, key: Option<&str>) -> Result<Request, ModelError> {
        let path = match self.wire {
            Wire::Chat(_) | Wire::Responses | Wire::Harmony => "models",
            Wire::Anthropic => "v1/models",
            Wire::Gemini => "v1beta/models",
        };
        self.request(Method::GET, path, key)
    }

    fn request(&self, method: Method, path: &str, key: Option<&str>) -> Result<Request, ModelError> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        let mut request = Request::new(method, url);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let key = self.key.as_ref().zip(key).map(|((header, _), key)| match *header {
            "authorization" => (header.to_string(), format!("Bearer {key}")),
            _ => (header.to_string(), key.to_owned()),
        });
        for (name, value) in key.iter().chain(&self.headers) {
            let (Ok(header), Ok(value)) = (HeaderName::try_from(name), value.parse()) else {
                let message = format!("the key or the value for `{name}` holds a character that no header can");
                return Err(ModelError::new(Class::Invalid, message));
            };
            request.headers_mut().insert(header, value);
        }
        Ok(request)
    }

    /// The credentials to redact from a server's error. The host cannot know those that come from no variable.
    pub(crate) fn secrets(&self, key: Option<&str>) -> Secrets {
        let mut secrets = Secrets::default();
        if !matches!(self.key, Some((_, Key::Fixed(_)))) {
            secrets.add("API_KEY", key.unwrap_or_default());
        }
        for (name, value) in self.headers.iter().filter(|(name, _)| Secrets::is_named_like_one(name)) {
            secrets.add(name, value.trim_start_matches("Bearer "));
        }
        secrets
    }
}
