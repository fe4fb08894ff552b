//! `login` and `logout`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use stepkeep_agent::Mcp;
use stepkeep_core::format_duration;
use stepkeep_http::Url;
use stepkeep_runtime::code::declare_tools;
use stepkeep_tools::{LoginError, LoginOptions, Logins, Transport};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{Sender, channel};

use crate::args::Login;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_REQUEST: u64 = 64 << 10;
const PAGE: &str = "You can close this page, and go back to the terminal.";

pub(crate) async fn login(project: &Project, args: Login) -> Result<Exit, Error> {
    let url = url_of(project, &args.server)?;
    let failed = |why: &dyn ToString| Error::Input(format!("cannot sign in to {}: {}", args.server, why.to_string()));
    let client_secret = args.client_secret_env.map(|name| {
        project.env().filled(&name).map(String::from).ok_or_else(|| failed(&format!("the variable {name} is not set")))
    });
    let unbound = |error: std::io::Error| failed(&format!("cannot listen on port {}: {error}", args.port));
    let listener = TcpListener::bind(("127.0.0.1", args.port)).await.map_err(unbound)?;
    let redirect_url = format!("http://{}/callback", listener.local_addr().map_err(unbound)?);
    let options = LoginOptions {
        redirect_url: redirect_url.clone(),
        client_id: args.client_id,
        client_secret: client_secret.transpose()?,
        scopes: args.scope.iter().flat_map(|scopes| scopes.split_whitespace()).map(String::from).collect(),
    };
    let pending = logins(project).begin(&url, options).await.map_err(|error| failed(&error))?;
    // The server chose this address, and a browser would open a file or start a program for other kinds.
    if !["http://", "https://"].iter().any(|scheme| pending.page().starts_with(scheme)) {
        return Err(failed(&"its page for signing in is no web page"));
    }
    terminal::note(&format!(
        "Sign in at this address:\n\n  {}\n\nIf your browser is on another machine, paste the address that it ends at here.",
        pending.page()
    ));
    open_browser(project, pending.page());

    let late = |_| failed(&format!("nobody signed in within {}", format_duration(TIME_LIMIT)));
    let redirect = tokio::time::timeout(TIME_LIMIT, await_redirect(listener, &redirect_url)).await.map_err(late)?;
    let field = |name: &str| redirect.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    if let Some(error) = field("error") {
        return Err(failed(&field("error_description").unwrap_or(error)));
    }
    let file = pending.finish(redirect.into()).await.map_err(|error| failed(&error))?;
    if project.json {
        return terminal::print_json(&json!({"server": args.server, "file": file.display().to_string()}));
    }
    terminal::print(&format!("Signed in. The login is kept in {}", file.display()))
}

pub(crate) fn logout(project: &Project, server: &str) -> Result<Exit, Error> {
    let unusable = |error: LoginError| Error::Input(error.to_string());
    let was_there = logins(project).forget(&url_of(project, server)?).map_err(unusable)?;
    if project.json {
        return terminal::print_json(&json!({"server": server, "removed": was_there}));
    }
    terminal::print(if was_there { "The login is forgotten." } else { "There was no login for it." })
}

fn logins(project: &Project) -> Logins {
    Logins::new(project.env(), project.host.client.clone())
}

fn url_of(project: &Project, server: &str) -> Result<String, Error> {
    if server.contains("://") {
        return Ok(server.into());
    }
    let tools = declare_tools(&json!([{"type": "mcp", "server": server}]), &project.host)?;
    match tools.first().and_then(|tool| tool.action::<Mcp>()?.server.as_ref()).map(|server| &server.fixed.transport) {
        Some(Transport::Http { url, .. }) => Ok(url.clone()),
        _ => Err(Error::Input(format!("`{server}` is a program on this machine, and needs no login"))),
    }
}

/// The address has been printed, so it is no fault if there is no browser.
fn open_browser(project: &Project, page: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    if let Some(browser) = project.env().filled("BROWSER").or(std::io::stderr().is_terminal().then_some(usual)) {
        let _ =
            Command::new(browser).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

/// Waits for the address that the sign-in ends at, which the browser requests or the user pastes on standard input.
async fn await_redirect(listener: TcpListener, redirect_url: &str) -> Url {
    let (found, mut redirects) = channel(1);
    let pasted = found.clone();
    std::thread::spawn(move || {
        for url in std::io::stdin().lines().map_while(Result::ok).filter_map(|line| line.trim().parse().ok()) {
            let _ = pasted.blocking_send(url);
        }
    });
    loop {
        tokio::select! {
            Some(url) = redirects.recv() => return url,
            Ok((browser, _)) = listener.accept() => {
                tokio::spawn(answer_browser(browser, redirect_url.into(), found.clone()));
            }
        }
    }
}

/// Answers one connection, and sends its address to `found` if it is the callback. A browser also asks for an icon, and
/// opens connections that it never uses.
async fn answer_browser(mut browser: TcpStream, redirect_url: String, found: Sender<Url>) -> Option<()> {
    let mut lines = BufReader::new((&mut browser).take(MAX_REQUEST)).lines();
    let request = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let head =
        format!("HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close", PAGE.len());
    browser.write_all(format!("{head}\r\n\r\n{PAGE}").as_bytes()).await.ok()?;
    let query = request.strip_prefix("GET /callback?")?.split(' ').next()?;
    found.send(format!("{redirect_url}?{query}").parse().ok()?).await.ok()
}
