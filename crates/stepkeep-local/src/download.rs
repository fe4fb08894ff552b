//! Fetching a model from the Hugging Face hub: resumable, checked, and safe between processes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use stepkeep_core::{Env, json};
use stepkeep_http::header::{ACCEPT_ENCODING, AUTHORIZATION, ETAG, HeaderMap, HeaderValue, RANGE};
use stepkeep_http::{Client, Method, Request, SendError, StatusCode, Url};
use stepkeep_llm::{Class, ModelError};
use tokio::time::{sleep, timeout};

use crate::{DEFAULT_MODEL, Download, invalid};

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// A repository that has been tested at this revision.
struct Pinned {
    name: &'static str,
    revision: &'static str,
    weights_sha256: &'static str,
}

const PINNED: [Pinned; 2] = [
    Pinned {
        name: DEFAULT_MODEL,
        revision: "a10cc1512eabd3dde888204e902eca88bddb4951",
        weights_sha256: "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
    },
    Pinned {
        name: "HuggingFaceTB/SmolLM2-135M-Instruct",
        revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        weights_sha256: "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    },
];

pub(crate) struct Repo {
    name: String,
    revision: String,
    sha256: Option<String>,
}

impl Repo {
    pub(crate) fn named(name: &str) -> Result<Self, ModelError> {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !name.split_once('/').is_some_and(|(owner, repo)| is_part(owner) && is_part(repo)) {
            return Err(invalid(format!(
                "`{name}` is neither a folder nor a Hugging Face repository like {DEFAULT_MODEL}"
            )));
        }
        let pinned = PINNED.iter().find(|pinned| pinned.name == name);
        Ok(Self {
            name: name.into(),
            revision: pinned.map_or("main", |pinned| pinned.revision).into(),
            sha256: pinned.map(|pinned| pinned.weights_sha256.into()),
        })
    }
}

pub(crate) struct Hub {
    pub(crate) env: Env,
    pub(crate) client: Arc<Client>,
    pub(crate) on_progress: Box<dyn Fn(Download<'_>) + Send + Sync>,
}

impl Hub {
    /// The folder that holds the model's files.
    pub(crate) async fn fetch(&self, repo: &Repo) -> Result<PathBuf, ModelError> {
        let under = |variable, rest| self.env.filled(variable).map(|folder| Path::new(folder).join(rest));
        let cache =
            under("HF_HOME", "").or(under("XDG_CACHE_HOME", "huggingface")).or(under("HOME", ".cache/huggingface"));
        let cache = cache.ok_or_else(|| invalid("set HF_HOME to a folder that the download can go in"))?;
        let folder = cache.join("stepkeep").join(&repo.name).join(&repo.revision);
        for file in [CONFIG, TOKENIZER, WEIGHTS].into_iter().filter(|file| !folder.join(file).exists()) {
            let _lock = lock(&folder).await.map_err(|error| unwritable(&folder, &error))?;
            // Another process may have fetched it meanwhile.
            if !folder.join(file).exists() {
                self.download(repo, file, &folder).await?;
            }
        }
        Ok(folder)
    }

    async fn download(&self, repo: &Repo, file: &str, folder: &Path) -> Result<(), ModelError> {
        let partial = folder.join(format!("{file}.part"));
        let on_disk = |error| unwritable(folder, &error);
        let interrupted = |why: String| {
            ModelError::new(
                Class::Transient,
                format!("the download of {} stopped, and goes on at the next try: {why}", repo.name),
            )
        };
        let stalled = |_| interrupted("the server said nothing for five minutes".into());
        let mut out = File::options().create(true).append(true).open(&partial).map_err(on_disk)?;
        let mut done = out.metadata().map_err(on_disk)?.len();
        // The last byte is fetched again, so that the range is never empty.
        done = done.saturating_sub(1);
        let request = self.request(repo, file, done)?;
        let url = request.url().clone();
        let mut response = timeout(STALL_TIMEOUT, self.client.send(request))
            .await
            .map_err(stalled)?
            .map_err(|e| interrupted(e.to_string()))?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => done = 0,
            StatusCode::RANGE_NOT_SATISFIABLE => {
                out.set_len(0).map_err(on_disk)?;
                return Err(interrupted("the file has changed".into()));
            }
            status if stepkeep_http::is_transient(status.as_u16()) => {
                return Err(interrupted(format!("HTTP {status}")));
            }
            status => {
                return Err(invalid(format!(
                    "HTTP {status} for {file} of {}; check the name, and set HF_TOKEN if it is private",
                    repo.name
                )));
            }
        }
        out.set_len(done).map_err(on_disk)?;
        let total = response.content_length().map(|rest| rest.saturating_add(done));
        let sha256 = match file {
            WEIGHTS => repo.sha256.clone().or_else(|| stated_sha256(response.headers(), *response.url() != url)),
            _ => None,
        };
        let broken = |error| interrupted(SendError::new(&url, error).to_string());
        while let Some(bytes) = timeout(STALL_TIMEOUT, response.chunk()).await.map_err(stalled)?.map_err(broken)? {
            out.write_all(&bytes).map_err(on_disk)?;
            done += bytes.len() as u64;
            (self.on_progress)(Download { model: &repo.name, file, done, total });
        }
        (self.on_progress)(Download { model: &repo.name, file, done, total: Some(done) });
        let whole = folder.join(file);
        let is_sound =
            tokio::task::spawn_blocking(move || out.sync_all().and_then(|()| promote(&partial, &whole, sha256)));
        if !is_sound.await.map_err(invalid)?.map_err(on_disk)? {
            let message = format!("{file} of {} failed its checksum, and was removed", repo.name);
            return Err(ModelError::new(Class::Transient, message));
        }
        Ok(())
    }

    fn request(&self, repo: &Repo, file: &str, from: u64) -> Result<Request, ModelError> {
        let endpoint = self.env.filled("HF_ENDPOINT").unwrap_or("https://huggingface.co").trim_end_matches('/');
        let url = Url::parse(&format!("{endpoint}/{}/resolve/{}/{file}", repo.name, repo.revision));
        let mut request =
            Request::new(Method::GET, url.map_err(|error| invalid(format!("HF_ENDPOINT is not a URL: {error}")))?);
        if let Some(token) = self.env.filled("HF_TOKEN") {
            let bearer = format!("Bearer {}", token.trim()).parse().map_err(|_| invalid("HF_TOKEN is not a token"))?;
            request.headers_mut().insert(AUTHORIZATION, bearer);
        }
        if from > 0 {
            request.headers_mut().insert(RANGE, format!("bytes={from}-").parse().map_err(invalid)?);
        }
        // Sizes and ranges count the bytes of the file itself.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(request)
    }
}

/// The hub gives a large file's SHA-256 as its tag. After a redirect, the plain `ETag` is another server's own.
fn stated_sha256(headers: &HeaderMap, was_redirected: bool) -> Option<String> {
    let etag = if was_redirected { None } else { headers.get(ETAG) };
    let tag = headers.get("x-linked-etag").or(etag)?.to_str().ok()?.trim_matches('"');
    (tag.len() == 64).then(|| tag.into())
}

async fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(200)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Gives a download its real name, or removes it and returns `false` if it is not what it should be.
fn promote(partial: &Path, whole: &Path, sha256: Option<String>) -> io::Result<bool> {
    let mut file = File::open(partial)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 20];
    while let len @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..len]);
    }
    if sha256.is_some_and(|sha256| sha256 != json::hex(&hasher.finalize())) {
        return fs::remove_file(partial).map(|()| false);
    }
    fs::rename(partial, whole).map(|()| true)
}

fn unwritable(folder: &Path, error: &io::Error) -> ModelError {
    invalid(format!("cannot write to {}: {error}; make room there, or set HF_HOME", folder.display()))
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;
    use std::net::TcpListener;

    use super::*;

    const BODY: &str = "0123456789";

    /// Breaks off its first answer halfway. Returns where each request asked to begin.
    fn serve(listener: TcpListener, requests: usize) -> Vec<usize> {
        let answer = |(number, stream): (usize, io::Result<std::net::TcpStream>)| {
            let mut stream = stream.unwrap();
            let head: Vec<_> =
                io::BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let from = head
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok())
                .unwrap_or(0);
            let (status, sent) = (if from > 0 { 206 } else { 200 }, &BODY[from..if number == 0 { 5 } else { 10 }]);
            write!(stream, "HTTP/1.1 {status} OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{sent}", 10 - from)
                .unwrap();
            from
        };
        listener.incoming().take(requests).enumerate().map(answer).collect()
    }

    #[tokio::test]
    async fn a_download_goes_on_where_it_broke_and_a_wrong_one_is_removed() {
        let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let env = Env::from_iter([("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()))]);
        let server = std::thread::spawn(|| serve(listener, 3));
        let hub = Hub { env, client: Arc::default(), on_progress: Box::new(|_| {}) };
        let repo = |body: &str| Repo { sha256: Some(json::sha256(body.as_bytes())), ..Repo::named("a/b").unwrap() };

        assert_eq!(hub.download(&repo(BODY), WEIGHTS, folder.path()).await.unwrap_err().class, Class::Transient);
        hub.download(&repo(BODY), WEIGHTS, folder.path()).await.unwrap();
        assert_eq!(fs::read_to_string(folder.path().join(WEIGHTS)).unwrap(), BODY);

        fs::remove_file(folder.path().join(WEIGHTS)).unwrap();
        assert!(hub.download(&repo("other"), WEIGHTS, folder.path()).await.unwrap_err().message.contains("checksum"));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        assert_eq!(server.join().unwrap(), [0, 4, 0]);
    }
}
