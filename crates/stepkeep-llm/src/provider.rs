//! The providers that are known by name, and where each finds its address and its key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use stepkeep_core::{Env, did_you_mean};
use stepkeep_http::Url;

use crate::address::Address;
use crate::family::{Quirk, quirks_of};
use crate::key::Key;
use crate::wire::{Dialect, Wire};
use crate::{Class, ModelError, ModelName};

/// What `stepkeep.toml` says of a provider, in place of its variables.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSpec {
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    pub api_key_command: Option<Vec<String>>,
    /// Their values may hold variables.
    pub headers: BTreeMap<String, String>,
    /// Where its paths start, and its command runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl ProviderSpec {
    /// Returns the provider's usual name, or else what is wrong.
    pub fn check(&self, provider: &str) -> Result<&'static str, ModelError> {
        let sources = [self.api_key_env.is_some(), self.api_key_file.is_some(), self.api_key_command.is_some()];
        if sources.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(invalid("give only one of `api_key_env`, `api_key_file` and `api_key_command`".into()));
        }
        Ok(preset_of(&format!("{provider}:any").parse::<ModelName>()?.provider)?.name)
    }
}

const OPENAI: &str = "https://api.openai.com/v1";
const CHAT: Wire = Wire::Chat(Dialect::Common);

struct Preset {
    name: &'static str,
    wire: Wire,
    keys: &'static [&'static str],
    base_variable: &'static str,
    /// Empty where there is no usual one.
    base: &'static str,
}

const fn preset(name: &'static str, wire: Wire, keys: &'static [&'static str], base: [&'static str; 2]) -> Preset {
    Preset { name, wire, keys, base_variable: base[0], base: base[1] }
}

#[rustfmt::skip]
const PRESETS: &[Preset] = &[
    preset("openai", CHAT, &["OPENAI_API_KEY"], ["OPENAI_BASE_URL", OPENAI]),
    preset("openai-chat", CHAT, &["OPENAI_API_KEY"], ["OPENAI_BASE_URL", OPENAI]),
    preset("openai-responses", Wire::Responses, &["OPENAI_API_KEY"], ["OPENAI_BASE_URL", OPENAI]),
    preset("anthropic", Wire::Anthropic, &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], ["ANTHROPIC_BASE_URL", "https://api.anthropic.com"]),
    preset("google", Wire::Gemini, &["GEMINI_API_KEY", "GOOGLE_API_KEY"], ["GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"]),
    preset("azure", Wire::Chat(Dialect::OpenAi), &["AZURE_OPENAI_API_KEY"], ["AZURE_OPENAI_ENDPOINT", ""]),
    preset("bedrock", CHAT, &["AWS_BEARER_TOKEN_BEDROCK"], ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", ""]),
    preset("vertex", CHAT, &["CLOUDSDK_AUTH_ACCESS_TOKEN"], ["GOOGLE_VERTEX_BASE_URL", ""]),
    preset("deepseek", CHAT, &["DEEPSEEK_API_KEY"], ["DEEPSEEK_BASE_URL", "https://api.deepseek.com"]),
    preset("groq", Wire::Chat(Dialect::Groq), &["GROQ_API_KEY"], ["GROQ_BASE_URL", "https://api.groq.com"]),
    preset("mistral", Wire::Chat(Dialect::Mistral), &["MISTRAL_API_KEY"], ["MISTRAL_BASE_URL", "https://api.mistral.ai/v1"]),
    preset("openrouter", CHAT, &["OPENROUTER_API_KEY"], ["OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"]),
    preset("xai", CHAT, &["XAI_API_KEY"], ["XAI_BASE_URL", "https://api.x.ai/v1"]),
    preset("harmony", Wire::Harmony, &["HARMONY_API_KEY"], ["HARMONY_BASE_URL", ""]),
    preset("ollama", CHAT, &["OLLAMA_API_KEY"], ["OLLAMA_HOST", "http://127.0.0.1:11434"]),
    preset("vllm", CHAT, &["VLLM_API_KEY"], ["VLLM_BASE_URL", "http://127.0.0.1:8000/v1"]),
    preset("llamacpp", CHAT, &["LLAMA_API_KEY"], ["LLAMACPP_BASE_URL", "http://127.0.0.1:8080/v1"]),
];

/// A provider, a variable that its vendor's SDK reads, and the header that this fills.
const HEADER_VARIABLES: &[(&str, &str, &str)] = &[
    ("anthropic", "ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id"),
    ("openai", "OPENAI_ORG_ID", "openai-organization"),
    ("openai", "OPENAI_PROJECT_ID", "openai-project"),
];

fn preset_of(provider: &str) -> Result<&'static Preset, ModelError> {
    PRESETS.iter().find(|preset| preset.name == provider).ok_or_else(|| {
        let hint = did_you_mean(provider, PRESETS.iter().map(|preset| preset.name).chain(["local"]));
        invalid(format!("there is no provider `{provider}`; {hint}"))
    })
}

fn invalid(message: String) -> ModelError {
    ModelError::new(Class::Invalid, message)
}

pub(crate) fn address(model: &ModelName, spec: &ProviderSpec, env: &Env) -> Result<Address, ModelError> {
    let lookup = Lookup { model, preset: preset_of(&model.provider)?, spec, env };
    let base = lookup.base()?;
    let wire = lookup.wire(&base);
    let (key, headers) = (lookup.key(&base, wire)?, lookup.headers(wire)?);
    Ok(Address { wire, base, is_vertex: model.provider == "vertex", key, headers })
}

struct Lookup<'a> {
    model: &'a ModelName,
    preset: &'static Preset,
    spec: &'a ProviderSpec,
    env: &'a Env,
}

impl Lookup<'_> {
    fn unset(&self, variable: &str) -> ModelError {
        invalid(format!("`{}` needs {variable}; set it in the environment or in .env", self.model))
    }

    fn is_claude(&self) -> bool {
        self.model.name.contains("claude")
    }

    /// Vertex AI's express mode, which has a key and no project.
    fn is_express(&self) -> bool {
        self.preset.name == "vertex" && self.env.filled("GOOGLE_CLOUD_PROJECT").is_none()
    }

    fn google_location(&self) -> &str {
        self.env.filled("GOOGLE_CLOUD_LOCATION").unwrap_or("global")
    }

    fn base(&self) -> Result<Url, ModelError> {
        let written = match self.spec.base_url.as_deref().or(self.env.filled(self.preset.base_variable)) {
            Some(written) => written.trim().trim_end_matches('/').to_owned(),
            None => self.usual_base()?,
        };
        let written = if self.preset.name == "ollama" { ollama_url(&written) } else { written };
        let Some(mut url) = Url::parse(&written).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
            let source = if self.spec.base_url.is_some() { "its `base_url`" } else { self.preset.base_variable };
            let model = self.model;
            return Err(invalid(format!(
                "`{model}` has no usable address: {source} must begin with http:// or https://"
            )));
        };
        // Some vendors' variables name only the host.
        if url.path() == "/" {
            url.set_path(&self.usual_path()?);
        }
        Ok(url)
    }

    fn usual_base(&self) -> Result<String, ModelError> {
        Ok(match (self.preset.name, self.google_location()) {
            ("bedrock", _) => {
                let region = self.env.filled("AWS_REGION").or(self.env.filled("AWS_DEFAULT_REGION"));
                format!("https://bedrock-runtime.{}.amazonaws.com", region.ok_or_else(|| self.unset("AWS_REGION"))?)
            }
            ("vertex", "global") => "https://aiplatform.googleapis.com".into(),
            ("vertex", area @ ("us" | "eu")) => format!("https://aiplatform.{area}.rep.googleapis.com"),
            ("vertex", region) => format!("https://{region}-aiplatform.googleapis.com"),
            _ if self.preset.base.is_empty() => return Err(self.unset(self.preset.base_variable)),
            _ => self.preset.base.into(),
        })
    }

    fn usual_path(&self) -> Result<String, ModelError> {
        Ok(match (self.preset.name, self.env.filled("GOOGLE_CLOUD_PROJECT")) {
            ("bedrock", _) if self.is_claude() => "anthropic".into(),
            ("azure" | "bedrock" | "groq", _) => "openai/v1".into(),
            ("ollama", _) => "v1".into(),
            ("vertex", Some(project)) => format!("v1/projects/{project}/locations/{}", self.google_location()),
            ("vertex", None) if self.model.name.contains("gemini") => "v1".into(),
            ("vertex", None) => return Err(self.unset("GOOGLE_CLOUD_PROJECT")),
            _ => String::new(),
        })
    }

    fn wire(&self, base: &Url) -> Wire {
        let prefers_responses = quirks_of(&self.model.name).contains(&Quirk::PrefersResponses);
        match self.preset.name {
            "openai" if is_openai(base) => Wire::Responses,
            "openai-chat" if is_openai(base) => Wire::Chat(Dialect::OpenAi),
            "azure" | "bedrock" if prefers_responses && base.path().ends_with("/v1") => Wire::Responses,
            "bedrock" | "vertex" if self.is_claude() => Wire::Anthropic,
            "vertex" if self.model.name.contains("gemini") => Wire::Gemini,
            _ => self.preset.wire,
        }
    }

    fn key(&self, base: &Url, wire: Wire) -> Result<Option<(&'static str, Key)>, ModelError> {
        let header = match (self.preset.name, wire) {
            ("azure", _) => "api-key",
            ("vertex", _) if !self.is_express() => "authorization",
            (_, Wire::Anthropic) => "x-api-key",
            (_, Wire::Gemini) => "x-goog-api-key",
            _ => "authorization",
        };
        let fixed = |variable: &str| self.env.filled(variable).map(|key| Key::Fixed(key.trim().into()));
        if let Some(variable) = &self.spec.api_key_env {
            return Ok(Some((header, fixed(variable).ok_or_else(|| self.unset(variable))?)));
        }
        if let Some(path) = &self.spec.api_key_file {
            return Ok(Some((header, Key::File(self.spec.folder.join(path)))));
        }
        if let Some(argv) = &self.spec.api_key_command {
            // What a command gives for Azure is a token of Microsoft Entra.
            let header = if self.preset.name == "azure" { "authorization" } else { header };
            return Ok(Some((header, Key::of_command(argv.clone(), self.spec.folder.clone(), self.env.clone()))));
        }
        let variables = if self.is_express() { &["GOOGLE_API_KEY"] } else { self.preset.keys };
        for variable in variables {
            if let Some(key) = fixed(variable) {
                return Ok(Some((if *variable == "ANTHROPIC_AUTH_TOKEN" { "authorization" } else { header }, key)));
            }
        }
        let is_vendor_host = Url::parse(self.preset.base).is_ok_and(|usual| usual.origin() == base.origin());
        match self.preset.name {
            "vertex" if self.is_express() => {
                Err(self.unset("GOOGLE_CLOUD_PROJECT, or GOOGLE_API_KEY for express mode"))
            }
            "vertex" => Err(invalid(format!(
                "`{}` needs a token; set CLOUDSDK_AUTH_ACCESS_TOKEN, or `api_key_command` under [providers.vertex] in stepkeep.toml",
                self.model
            ))),
            "azure" | "bedrock" => Err(self.unset(variables[0])),
            _ if is_vendor_host && base.scheme() == "https" => Err(self.unset(variables[0])),
            // A server of the user's own may need none.
            _ => Ok(None),
        }
    }

    /// If two headers have the same name, the later one is sent.
    fn headers(&self, wire: Wire) -> Result<Vec<(String, String)>, ModelError> {
        let mut headers = Vec::new();
        if wire == Wire::Anthropic && self.preset.name != "vertex" {
            headers.push(("anthropic-version", self.env.filled("ANTHROPIC_VERSION").unwrap_or("2023-06-01")));
        }
        for (provider, variable, header) in HEADER_VARIABLES {
            if let Some(value) = self.env.filled(variable).filter(|_| self.preset.name.starts_with(provider)) {
                headers.push((header, value));
            }
        }
        if self.preset.name == "anthropic" {
            let lines = self.env.get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().lines();
            headers.extend(lines.filter_map(|line| line.split_once(':')));
        }
        let mut headers: Vec<_> =
            headers.iter().map(|(name, value)| (name.trim().into(), value.trim().into())).collect();
        for (name, value) in &self.spec.headers {
            headers.push((name.clone(), stepkeep_expr::expand(value, self.env).map_err(|unset| self.unset(&unset.0))?));
        }
        Ok(headers)
    }
}

/// Also its regional hosts, such as `eu.api.openai.com`.
fn is_openai(base: &Url) -> bool {
    base.host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
}

/// `OLLAMA_HOST` may lack its scheme, its host or its port.
fn ollama_url(written: &str) -> String {
    if written.contains("://") {
        return written.into();
    }
    let (authority, path) = written.split_at(written.find('/').unwrap_or(written.len()));
    let default_host = if authority.starts_with(':') { "127.0.0.1" } else { "" };
    // The colons in an IPv6 address, such as `[::1]`, do not begin a port.
    let has_port = authority.contains(':') && !authority.ends_with(']');
    let default_port = if has_port { "" } else { ":11434" };
    format!("http://{default_host}{authority}{default_port}{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(model: &str, env: &[(&str, &str)]) -> Result<(Wire, String), String> {
        let address = address(&model.parse().unwrap(), &ProviderSpec::default(), &env.iter().copied().collect());
        address.map(|address| (address.wire, address.base.into())).map_err(|error| error.to_string())
    }

    #[test]
    fn the_address_decides_the_format_and_whether_a_key_is_needed() {
        assert!(resolve("openai:m", &[]).unwrap_err().contains("OPENAI_API_KEY"));
        assert_eq!(resolve("OpenAI/m", &[("OPENAI_API_KEY", "k")]), Ok((Wire::Responses, OPENAI.into())));
        assert_eq!(resolve("openai:m", &[("OPENAI_BASE_URL", "http://h/v1/")]), Ok((CHAT, "http://h/v1".into())));
        assert_eq!(resolve("ollama:a:b", &[("OLLAMA_HOST", "gpu")]), Ok((CHAT, "http://gpu:11434/v1".into())));
        assert!(resolve("openai:m", &[("OPENAI_BASE_URL", "h:80")]).unwrap_err().contains("OPENAI_BASE_URL"));
        assert!(resolve("antropic:m", &[]).unwrap_err().contains("did you mean `anthropic`"));
        assert_eq!(resolve("ollama:a", &[("OLLAMA_HOST", ":80")]), Ok((CHAT, "http://127.0.0.1/v1".into())));
        let regional = [("OPENAI_BASE_URL", "https://eu.api.openai.com/v1"), ("OPENAI_API_KEY", "k")];
        assert_eq!(resolve("openai:m", &regional).unwrap().0, Wire::Responses);
    }

    #[test]
    fn ollamas_default_port_follows_any_host() {
        assert_eq!(ollama_url("[::1]"), "http://[::1]:11434");
        assert_eq!(ollama_url("[::1]:80"), "http://[::1]:80");
        assert_eq!(ollama_url("gpu/ollama/v1"), "http://gpu:11434/ollama/v1");
        assert_eq!(ollama_url("gpu:80/ollama/v1"), "http://gpu:80/ollama/v1");
    }

    #[test]
    fn a_cloud_has_a_host_for_each_region_and_a_path_for_each_format() {
        let url = |model: &str, location: &str| {
            let keys = [("AWS_BEARER_TOKEN_BEDROCK", "k"), ("CLOUDSDK_AUTH_ACCESS_TOKEN", "k")];
            let place = [("AWS_REGION", location), ("GOOGLE_CLOUD_LOCATION", location), ("GOOGLE_CLOUD_PROJECT", "p")];
            let model: ModelName = model.parse().unwrap();
            let address = address(&model, &ProviderSpec::default(), &keys.into_iter().chain(place).collect()).unwrap();
            address.to_complete(address.wire, &model.name, None).unwrap().url().to_string()
        };
        let bedrock = "https://bedrock-runtime.eu-west-1.amazonaws.com";
        assert_eq!(url("bedrock:eu.anthropic.claude-x-v1:0", "eu-west-1"), format!("{bedrock}/anthropic/v1/messages"));
        assert_eq!(url("bedrock:openai.gpt-6-astra", "eu-west-1"), format!("{bedrock}/openai/v1/responses"));
        assert_eq!(url("bedrock:qwen.qwen3", "eu-west-1"), format!("{bedrock}/openai/v1/chat/completions"));
        assert_eq!(
            url("vertex:gemini-3", "global"),
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google/models/gemini-3:streamGenerateContent?alt=sse"
        );
        assert_eq!(
            url("vertex:claude-x@1", "eu"),
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/publishers/anthropic/models/claude-x@1:streamRawPredict"
        );
        assert_eq!(
            url("vertex:meta/llama", "us-east5"),
            "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/endpoints/openapi/chat/completions"
        );
    }
}
