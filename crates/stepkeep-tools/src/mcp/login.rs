//! Signing in to hosted MCP servers by OAuth. A login is a file of the user's own, and never part of a store.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy,
    OAuthHttpRequest, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepkeep_core::{Env, json};
use stepkeep_http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use stepkeep_http::{Client, Request, SendError, Url, read_up_to};

use crate::oauth::{MAX_ANSWER, renewal_age};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("there is no folder to keep logins in; set HOME or XDG_CONFIG_HOME")]
    NoFolder,
    #[error("cannot use {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{0}")]
    OAuth(String),
}

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        Self::OAuth(match error {
            AuthError::RegistrationFailed(why) => {
                format!("cannot register with the server ({why}); register an app there, and give its --client-id")
            }
            AuthError::NoAuthorizationSupport => "the server names no way to sign in by OAuth".into(),
            error => {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                let mut all: Vec<_> = causes.map(ToString::to_string).collect();
                all.dedup_by(|inner, outer| outer.contains(&**inner));
                all.join(": ")
            }
        })
    }
}

#[derive(Clone)]
pub struct Logins {
    folder: Option<PathBuf>,
    client: Arc<Client>,
}

#[derive(Default)]
pub struct LoginOptions {
    /// Where the browser is sent back to.
    pub redirect_url: String,
    /// With none, the client registers itself.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// With none, those that the server asks for.
    pub scopes: Vec<String>,
}

/// A login that waits for its user to come back from the browser.
pub struct PendingLogin {
    session: AuthorizationSession,
    granted: InMemoryCredentialStore,
    url: String,
    client_secret: Option<String>,
    path: PathBuf,
}

/// A login's file. Later versions must read it.
#[derive(Serialize, Deserialize)]
struct Login {
    url: String,
    client_secret: Option<String>,
    credentials: StoredCredentials,
}

impl Logins {
    pub fn new(env: &Env, client: Arc<Client>) -> Self {
        let in_home = || Some(Path::new(env.filled("HOME")?).join(".config"));
        let config = env.filled("XDG_CONFIG_HOME").map(PathBuf::from).or_else(in_home);
        Self { folder: config.map(|config| config.join("stepkeep/logins")), client }
    }

    pub fn begin<'a>(&'a self, url: &'a str, options: LoginOptions) -> BoxFuture<'a, Result<PendingLogin, LoginError>> {
        Box::pin(async move {
            let path = self.path_of(url)?;
            let (mut manager, granted) = self.discover(url).await?;
            let mut scopes = options.scopes;
            if scopes.is_empty() {
                scopes = manager.select_initial_scopes(&[]).await;
            } else if let Ok(Some(earlier)) = read(&path) {
                // A server that asks for a further scope names only that one.
                scopes.extend(earlier.credentials.granted_scopes);
                scopes.sort();
                scopes.dedup();
            }
            let (client_id, client_secret) = match options.client_id {
                Some(id) => (id, options.client_secret),
                None => {
                    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                    let client = manager.register_client("Stepkeep", &options.redirect_url, &scopes).await?;
                    (client.client_id, client.client_secret)
                }
            };
            let mut request = AuthorizationRequest::new(options.redirect_url).with_initial_scope_selection();
            (request.scopes, request.client_id, request.client_secret) =
                (scopes, Some(client_id), client_secret.clone());
            let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
            Ok(PendingLogin { session, granted, url: without_query(url).into(), client_secret, path })
        })
    }

    /// Returns whether there was one.
    pub fn forget(&self, url: &str) -> Result<bool, LoginError> {
        let path = self.path_of(url)?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(unusable(&path)),
        }
    }

    /// `None` if there is no login, or it can no longer be renewed.
    pub(super) async fn token(&self, url: &str, refused: Option<&str>) -> Result<Option<String>, LoginError> {
        let Ok(path) = self.path_of(url) else { return Ok(None) };
        let Some(login) = read(&path)? else { return Ok(None) };
        if let Some(token) = login.usable_token(refused) {
            return Ok(Some(token));
        }
        // A refresh token may work only once, so one process renews it while the others wait.
        let _lock = lock(path.with_extension("lock")).await?;
        let Some(mut login) = read(&path)? else { return Ok(None) };
        if let Some(token) = login.usable_token(refused) {
            return Ok(Some(token));
        }
        let (mut manager, store) = self.discover(url).await?;
        store.save(login.credentials.clone()).await?;
        let mut client = OAuthClientConfig::new(&login.credentials.client_id, url);
        client.client_secret = login.client_secret.clone();
        manager.configure_client(client)?;
        match manager.refresh_token().await {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => return Ok(None),
            refreshed => refreshed?,
        };
        login.credentials = store.load().await?.ok_or(AuthError::AuthorizationRequired)?;
        write(&path, &login)?;
        Ok(login.token())
    }

    pub(super) async fn token_url_of(&self, url: &str) -> Result<String, LoginError> {
        let challenge = self.challenge(url).await;
        Ok(self
            .manager(url)
            .await?
            .resolve_metadata_from_challenge(challenge.as_deref())
            .await?
            .metadata
            .token_endpoint)
    }

    /// What the server says to a request with no token. Some name their metadata and their scopes nowhere else.
    async fn challenge(&self, url: &str) -> Option<String> {
        let url: Url = url.parse().ok()?;
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "server/discover"});
        let post = self.client.for_url(&url).ok()?.post(url).timeout(REQUEST_TIMEOUT).body(request.to_string());
        let post = post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        Some(post.send().await.ok()?.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?.into())
    }

    async fn manager(&self, url: &str) -> Result<AuthorizationManager, LoginError> {
        let client = Arc::new(OAuthClient(self.client.clone()));
        Ok(AuthorizationManager::new_with_oauth_http_client(without_query(url), client).await?)
    }

    /// The store holds what the manager is granted.
    async fn discover(&self, url: &str) -> Result<(AuthorizationManager, InMemoryCredentialStore), LoginError> {
        let (mut manager, store) = (self.manager(url).await?, InMemoryCredentialStore::new());
        let challenge = self.challenge(url).await;
        manager.set_metadata(manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata);
        manager.set_credential_store(store.clone());
        Ok((manager, store))
    }

    fn path_of(&self, url: &str) -> Result<PathBuf, LoginError> {
        let name = json::digest(&without_query(url).trim_end_matches('/').into());
        Ok(self.folder.as_ref().ok_or(LoginError::NoFolder)?.join(name).with_extension("json"))
    }
}

impl PendingLogin {
    /// The page on which the user signs in.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the URL that the browser was sent back to, and returns the file that now holds the login.
    pub fn finish(self, redirect: String) -> BoxFuture<'static, Result<PathBuf, LoginError>> {
        Box::pin(async move {
            self.session.handle_callback_url(&redirect).await?;
            let credentials = self.granted.load().await?.ok_or(AuthError::AuthorizationRequired)?;
            write(&self.path, &Login { url: self.url, client_secret: self.client_secret, credentials })?;
            Ok(self.path)
        })
    }
}

impl Login {
    fn token(&self) -> Option<String> {
        json!(self.credentials.token_response)["access_token"].as_str().map(String::from)
    }

    fn usable_token(&self, refused: Option<&str>) -> Option<String> {
        let lasts = json!(self.credentials.token_response)["expires_in"].as_u64();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let age = self.credentials.token_received_at.map(|received| now.saturating_sub(received));
        let is_due = lasts
            .zip(age)
            .is_some_and(|(lasts, age)| Duration::from_secs(age) >= renewal_age(Duration::from_secs(lasts)));
        self.token().filter(|token| !is_due && refused != Some(token))
    }
}

/// A query may hold a credential, and is no part of what a login is for.
fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(start, _)| start)
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> LoginError {
    move |source| LoginError::File { path: path.into(), source }
}

fn read(path: &Path) -> Result<Option<Login>, LoginError> {
    let damaged = |_| unusable(path)(io::Error::other("it is damaged; sign in again with `stepkeep login`"));
    match fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        bytes => serde_json::from_slice(&bytes.map_err(unusable(path))?).map(Some).map_err(damaged),
    }
}

/// Through a temporary file, so that it is written whole or not at all, and only this user can read it.
fn write(path: &Path, login: &Login) -> Result<(), LoginError> {
    let save = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(json!(login).to_string().as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    save().map_err(unusable(path))
}

async fn lock(path: PathBuf) -> Result<File, LoginError> {
    let file = File::create(&path).map_err(unusable(&path))?;
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.unwrap_or_else(|error| Err(error.into())).map_err(unusable(&path))
}

/// `rmcp`'s own client would know neither our certificates nor our proxies.
struct OAuthClient(Arc<Client>);

impl OAuthHttpClient for OAuthClient {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = Request::try_from(asked.request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let url = request.url().clone();
            let mut response = match asked.redirect_policy {
                OAuthHttpRedirectPolicy::Follow => self.0.send(request).await?,
                _ => self.0.for_url(&url)?.execute(request).await.map_err(|error| SendError::new(&url, error))?,
            };
            let mut answer = ::http::Response::new(read_up_to(&mut response, MAX_ANSWER).await?.0);
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            Ok(answer)
        })
    }
}
