//! The providers that are known by name, and where each finds its address and its key.

use stepkeep_core::{Env, did_you_mean};
use stepkeep_http::Url;

use crate::wire::{Dialect, Wire};
use crate::{Class, ModelError, ModelName};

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
    preset("anthropic", Wire::Anthropic, &["ANTHROPIC_API_KEY"], ["ANTHROPIC_BASE_URL", "https://api.anthropic.com"]),
    preset("google", Wire::Gemini, &["GEMINI_API_KEY", "GOOGLE_API_KEY"], ["GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"]),
    preset("azure", Wire::Chat(Dialect::OpenAi), &["AZURE_OPENAI_API_KEY"], ["AZURE_OPENAI_ENDPOINT", ""]),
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

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.name)
}

/// Where and how one model is reached.
pub(crate) struct Address {
    pub(crate) wire: Wire,
    pub(crate) base: Url,
    pub(crate) headers: Vec<(&'static str, String)>,
}

/// `base` and `key_variable` replace the provider's usual ones.
pub(crate) fn address(
    model: &ModelName,
    base: Option<&str>,
    key_variable: Option<&str>,
    env: &Env,
) -> Result<Address, ModelError> {
    let invalid = |message: String| ModelError::new(Class::Invalid, message);
    let unset = |variable: &str| invalid(format!("`{model}` needs {variable}; set it in the environment or in .env"));
    let Some(preset) = PRESETS.iter().find(|preset| preset.name == model.provider) else {
        let hint = did_you_mean(&model.provider, names().chain(["local"]));
        return Err(invalid(format!("there is no provider `{}`; {hint}", model.provider)));
    };
    let written = base.or(env.filled(preset.base_variable)).unwrap_or(preset.base).trim().trim_end_matches('/');
    if written.is_empty() {
        return Err(unset(preset.base_variable));
    }
    let base = base_url(preset.name, written).ok_or_else(|| {
        let source = if base.is_some() { "its `base_url`" } else { preset.base_variable };
        invalid(format!("`{model}` has no usable address: {source} must begin with http:// or https://"))
    })?;
    let is_own = written == preset.base;
    let key = match key_variable {
        Some(variable) => Some(env.filled(variable).ok_or_else(|| unset(variable))?),
        None => preset.keys.iter().find_map(|variable| env.filled(variable)),
    };
    // A server of the user's own may need no key.
    if key.is_none() && ((is_own && base.scheme() == "https") || preset.name == "azure") {
        return Err(unset(preset.keys[0]));
    }
    let wire = match preset.name {
        "openai" if is_own => Wire::Responses,
        "openai-chat" if is_own => Wire::Chat(Dialect::OpenAi),
        _ => preset.wire,
    };
    let key = key.map(str::trim).map(|key| match preset.name {
        "anthropic" => ("x-api-key", key.to_owned()),
        "google" => ("x-goog-api-key", key.to_owned()),
        "azure" => ("api-key", key.to_owned()),
        _ => ("authorization", format!("Bearer {key}")),
    });
    let version = env.filled("ANTHROPIC_VERSION").unwrap_or("2023-06-01");
    let version = (wire == Wire::Anthropic).then(|| ("anthropic-version", version.to_owned()));
    Ok(Address { wire, base, headers: key.into_iter().chain(version).collect() })
}

/// Some vendors' variables name only the host.
fn base_url(provider: &str, written: &str) -> Option<Url> {
    let mut url = match written {
        host if provider == "ollama" && !host.contains("://") => {
            Url::parse(&format!("http://{host}{}", if host.contains(':') { "" } else { ":11434" }))
        }
        url => Url::parse(url),
    }
    .ok()?;
    match (provider, url.path()) {
        ("azure" | "groq", "/") => url.set_path("openai/v1"),
        ("ollama", "/") => url.set_path("v1"),
        _ => {}
    }
    matches!(url.scheme(), "http" | "https").then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(model: &str, env: &[(&str, &str)]) -> Result<(Wire, String), String> {
        let address = address(&model.parse().unwrap(), None, None, &env.iter().copied().collect());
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
    }
}
