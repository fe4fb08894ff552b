//! The two requests of the code flow: the browser's, and the one that redeems its code.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use stepkeep_core::{json, percent_encoded};
use stepkeep_http::{Method, RequestBuilder};
use stepkeep_runtime::Person;

use super::discovery::{Published, exchange};
use super::{Issuer, OidcError, claims};

/// What the page keeps while its person is at the issuer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SignInChallenge")]
pub(crate) struct Challenge {
    pub(crate) redirect_uri: String,
    pub(crate) verifier: String,
    pub(crate) nonce: String,
}

impl Issuer {
    pub(crate) async fn sign_in_url(&self, state: &str, challenge: &Challenge) -> Result<String, OidcError> {
        let mut url = self.published().await?.endpoint("authorization_endpoint")?;
        let others = self.config.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scopes: Vec<_> = ["openid"].into_iter().chain(others).collect();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.config.client_id),
            ("redirect_uri", &challenge.redirect_uri),
            ("scope", &scopes.join(" ")),
            ("state", state),
            ("nonce", &challenge.nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&challenge.verifier))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url.into())
    }

    /// `from` is the issuer that the browser says it has come from.
    pub(crate) async fn redeem(
        &self,
        code: &str,
        from: Option<&str>,
        challenge: &Challenge,
    ) -> Result<Person, OidcError> {
        if from.is_some_and(|from| from != self.config.issuer) {
            return Err(OidcError::Refused("the browser has come back from another issuer".into()));
        }
        let published = self.published().await?;
        let tokens = self.ask_for_tokens(&published, code, challenge).await?;
        let mut claims =
            self.verify(tokens["id_token"].as_str().unwrap_or_default(), &[&self.config.client_id]).await?;
        if claims["nonce"] != challenge.nonce {
            return Err(OidcError::Refused("the ID token is of another sign-in".into()));
        }
        // Many issuers keep groups and names out of the ID token.
        if let (Ok(url), Some(token)) = (published.endpoint("userinfo_endpoint"), tokens["access_token"].as_str())
            && let (_, Value::Object(more)) =
                exchange(&self.client, Method::GET, &url, |it| it.bearer_auth(token)).await?
            && more.get("sub") == Some(&claims["sub"])
            && let Some(claims) = claims.as_object_mut()
        {
            for (name, value) in more {
                claims.entry(name).or_insert(value);
            }
        }
        claims::person(&self.config, &claims)
    }

    async fn ask_for_tokens(
        &self,
        published: &Published,
        code: &str,
        challenge: &Challenge,
    ) -> Result<Value, OidcError> {
        let (client_id, secret) = (&self.config.client_id, self.client_secret.clone().transpose()?);
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "authorization_code"),
                ("code", code),
                ("client_id", client_id),
                ("redirect_uri", &challenge.redirect_uri),
                ("code_verifier", &challenge.verifier),
            ])
            .finish();
        let complete = |request: RequestBuilder| {
            let request = request.header("content-type", "application/x-www-form-urlencoded").body(form);
            match secret {
                Some(secret) => request.basic_auth(percent_encoded(client_id), Some(percent_encoded(&secret))),
                None => request,
            }
        };
        let (status, answer) =
            exchange(&self.client, Method::POST, &published.endpoint("token_endpoint")?, complete).await?;
        if status.is_success() {
            return Ok(answer);
        }
        let said = format!("{} {}", answer["error"], answer["error_description"]);
        let why = format!("the issuer refused the code with HTTP {status}: {}", json::excerpt(&said, 300));
        Err(if status.is_server_error() { OidcError::Unavailable(why) } else { OidcError::Refused(why) })
    }
}
