//! A store's URL, read as libpq reads it. No message here holds its password.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use stepkeep_core::Env;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::cause;
use super::tls::Trust;
use crate::{Result, StoreError};

pub(super) struct Address {
    /// One for each host, in the order of the URL.
    pub(super) hosts: Vec<Config>,
    /// The host that answered last, which is tried first.
    pub(super) preferred: AtomicUsize,
    pub(super) tls: MakeRustlsConnect,
    pub(super) schema: String,
    /// Its hosts and its database, for messages.
    pub(super) shown: String,
}

impl Address {
    pub(super) fn parse(url: &str, env: &Env) -> Result<Self> {
        let bad = |why: &str| StoreError::BadUrl(why.into());
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(bad("only a path, or postgres://USER:PASSWORD@HOST:PORT/DATABASE, names a store"));
        }
        if url.matches('@').count() > usize::from(user_end(url).is_some()) {
            return Err(bad("an `@` in a user, a password or a parameter must be written as %40"));
        }
        let (base, query) = split_query(url);
        let (mut trust, mut schema, mut rest) = (Trust::default(), "stepkeep".to_owned(), Vec::new());
        let mut mode = env.filled("PGSSLMODE").unwrap_or("prefer").to_owned();
        trust.root = env.filled("PGSSLROOTCERT").map(String::from);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').ok_or_else(|| bad("a parameter has no value"))?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "schema" => schema = value,
                "sslmode" => mode = value,
                "sslrootcert" => trust.root = Some(value),
                "sslcert" => trust.certificate = Some(value),
                "sslkey" => trust.key = Some(value),
                _ => rest.extend(for_driver(parameter, name, &value).map_err(bad)?),
            }
        }
        let is_plain = schema.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if !is_plain || !(1..=63).contains(&schema.len()) {
            return Err(bad("`schema` takes up to 63 lower-case letters, digits and `_`"));
        }
        let base = with_port_apart(base, &mut rest);
        let mut config: Config = format!("{base}?{}", rest.join("&")).parse().map_err(|error| bad(&cause(&error)))?;
        trust.checks_issuer = mode.starts_with("verify") || trust.root.is_some();
        trust.checks_name = mode == "verify-full";
        config.ssl_mode(match mode.as_str() {
            "disable" => SslMode::Disable,
            "allow" | "prefer" if trust.root.is_none() => SslMode::Prefer,
            "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(bad("`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full")),
        });
        let config = with_defaults(with_variables(config, env).map_err(bad)?);
        let (shown, hosts) = (shown(&config), one_for_each_host(config));
        Ok(Self { hosts, preferred: AtomicUsize::new(0), tls: trust.connector()?, schema, shown })
    }
}

/// A parameter as the driver spells it. `None` for one that asks for nothing but what happens anyway.
fn for_driver(written: &str, name: &str, value: &str) -> Result<Option<String>, &'static str> {
    Ok(Some(match (name, value.to_lowercase().as_str()) {
        ("keepalives_count", _) => written.replacen(name, "keepalives_retries", 1),
        ("target_session_attrs", "primary") => "target_session_attrs=read-write".into(),
        ("target_session_attrs", "standby" | "prefer-standby" | "read-only") => {
            return Err("a store must be written to, so `target_session_attrs` is any, primary or read-write");
        }
        ("gssencmode", "disable" | "prefer") | ("client_encoding", "utf8" | "utf-8" | "unicode" | "auto") => {
            return Ok(None);
        }
        ("gssencmode", _) => return Err("GSSAPI is not supported; leave `gssencmode` out, and use `sslmode`"),
        ("client_encoding", _) => return Err("`client_encoding` can only be UTF8"),
        ("sslsni", "1") | ("sslcompression" | "fallback_application_name" | "krbsrvname" | "gsslib", _) => {
            return Ok(None);
        }
        _ => written.into(),
    }))
}

/// The driver gives a URL's host the usual port even if a parameter names another, and takes `:PORT` for a host.
fn with_port_apart(base: &str, parameters: &mut Vec<String>) -> String {
    let start = base.rfind('@').or(base.find("//").map(|at| at + 1)).map_or(0, |at| at + 1);
    let end = base[start..].find('/').map_or(base.len(), |at| start + at);
    let hosts = &base[start..end];
    if let Some(port) = hosts.strip_prefix(':') {
        parameters.push(format!("port={port}"));
    } else if !hosts.is_empty() && !hosts.contains(':') && parameters.iter().any(|given| given.starts_with("port=")) {
        parameters.extend(hosts.split(',').map(|host| format!("host={host}")));
    } else {
        return base.into();
    }
    format!("{}{}", &base[..start], &base[end..])
}

/// libpq's variables fill in what the URL leaves out.
fn with_variables(mut config: Config, env: &Env) -> Result<Config, &'static str> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        for host in env.filled("PGHOST").ok_or("it names no host, and PGHOST is not set")?.split(',') {
            config.host(host);
        }
    }
    if config.get_ports().is_empty()
        && let Some(ports) = env.filled("PGPORT")
    {
        for port in ports.split(',') {
            config.port(port.trim().parse().map_err(|_| "PGPORT is not a port's number")?);
        }
    }
    if config.get_user().is_none()
        && let Some(user) = env.filled("PGUSER")
    {
        config.user(user);
    }
    if config.get_password().is_none()
        && let Some(password) = env.filled("PGPASSWORD")
    {
        config.password(password);
    }
    if config.get_dbname().is_none()
        && let Some(name) = env.filled("PGDATABASE")
    {
        config.dbname(name);
    }
    if config.get_application_name().is_none()
        && let Some(name) = env.filled("PGAPPNAME")
    {
        config.application_name(name);
    }
    Ok(config)
}

/// Where the user and the password end. The latter may hold a question mark.
fn user_end(url: &str) -> Option<usize> {
    url.find('@').filter(|at| !url[..*at].split_once('?').is_some_and(|(_, query)| query.contains('=')))
}

fn split_query(url: &str) -> (&str, &str) {
    let host = user_end(url).unwrap_or(0);
    url[host..].find('?').map_or((url, ""), |at| (&url[..host + at], &url[host + at + 1..]))
}

/// A URL that can be shown.
pub fn without_password(url: &str) -> String {
    let (base, query) = split_query(url);
    let base = match base.split_once("://").zip(base.rsplit_once('@')) {
        Some(((scheme, rest), (_, host))) => {
            format!("{scheme}://{}@{host}", rest.split([':', '@']).next().unwrap_or_default())
        }
        None => base.into(),
    };
    let kept: Vec<_> =
        query.split('&').filter(|parameter| !parameter.is_empty() && !parameter.contains("password=")).collect();
    if kept.is_empty() { base } else { format!("{base}?{}", kept.join("&")) }
}

fn with_defaults(mut config: Config) -> Config {
    let name = config.get_application_name().unwrap_or("stepkeep").to_owned();
    let connecting = config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(10));
    // A peer that has vanished must be noticed, or a commit would wait for hours.
    let silence = config.get_tcp_user_timeout().copied().unwrap_or(Duration::from_secs(30));
    let idle = config.get_keepalives_idle().min(Duration::from_secs(10));
    config
        .application_name(name)
        .connect_timeout(connecting)
        .tcp_user_timeout(silence)
        .keepalives_idle(idle)
        .keepalives_interval(idle);
    config
}

/// The driver can try several hosts, but waits for ever on one that accepts the connection and then says nothing.
fn one_for_each_host(all: Config) -> Vec<Config> {
    let (hosts, addresses, ports) = (all.get_hosts(), all.get_hostaddrs(), all.get_ports());
    let count = hosts.len().max(addresses.len());
    let counts_agree = [hosts.len(), addresses.len()].iter().all(|len| [0, count].contains(len))
        && [0, 1, count].contains(&ports.len());
    if count < 2 || !counts_agree {
        // The driver says what is wrong with it, if anything is.
        return vec![all];
    }
    let mut configs = Vec::new();
    for at in 0..count {
        let mut one = without_hosts(&all);
        match hosts.get(at) {
            Some(Host::Tcp(name)) => {
                one.host(name);
            }
            #[cfg(unix)]
            Some(Host::Unix(folder)) => {
                one.host_path(folder);
            }
            None => {}
        }
        if let Some(address) = addresses.get(at) {
            one.hostaddr(*address);
        }
        if let Some(port) = ports.get(at).or(ports.first()) {
            one.port(*port);
        }
        configs.push(one);
    }
    configs
}

fn without_hosts(all: &Config) -> Config {
    let mut config = Config::new();
    config
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(all.get_target_session_attrs())
        .load_balance_hosts(all.get_load_balance_hosts())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle());
    if let Some(user) = all.get_user() {
        config.user(user);
    }
    if let Some(password) = all.get_password() {
        config.password(password);
    }
    if let Some(name) = all.get_dbname() {
        config.dbname(name);
    }
    if let Some(options) = all.get_options() {
        config.options(options);
    }
    if let Some(name) = all.get_application_name() {
        config.application_name(name);
    }
    if let Some(timeout) = all.get_connect_timeout() {
        config.connect_timeout(*timeout);
    }
    if let Some(timeout) = all.get_tcp_user_timeout() {
        config.tcp_user_timeout(*timeout);
    }
    if let Some(interval) = all.get_keepalives_interval() {
        config.keepalives_interval(interval);
    }
    if let Some(retries) = all.get_keepalives_retries() {
        config.keepalives_retries(retries);
    }
    config
}

fn shown(config: &Config) -> String {
    let hosts = config.get_hosts().iter().enumerate().map(|(at, host)| {
        let port = config.get_ports().get(at).or(config.get_ports().first()).unwrap_or(&5432);
        match host {
            Host::Tcp(name) => format!("{name}:{port}"),
            #[cfg(unix)]
            Host::Unix(folder) => format!("{}:{port}", folder.display()),
        }
    });
    format!("{}/{}", hosts.collect::<Vec<_>>().join(","), config.get_dbname().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_a_url_shows_its_password() {
        for url in [
            "postgres://u:hunter2@h:1/d?sslmode=maybe",
            "postgres://u:hun?ter2@h/d?nonesuch=1",
            "postgres://u:hun@ter2@h/d",
            "postgres://u:hun/ter2@h:port/d",
            "postgres://h/d?password=hunter2&schema=A",
            "postgres://h/d?password=hun@ter2&schema=A",
            "postgres://h/d?password=hun@ter2",
            "postgres://h/d?user=me@corp&password=hunter2",
            "postgres://h/d?sslpassword=hunter2",
            "mysql://u:hunter2@h/d",
        ] {
            let said = format!("{} {}", Address::parse(url, &Env::default()).err().unwrap(), without_password(url));
            assert!(!said.contains("hun") && !said.contains("ter2"), "{said}");
        }
        assert_eq!(without_password("postgres://u:p@h/d?sslmode=require"), "postgres://u@h/d?sslmode=require");
    }

    #[test]
    fn libpqs_parameters_and_variables_mean_what_they_do_there() {
        let hosts = |url: &str, env: &[(&str, &str)]| {
            Address::parse(url, &env.iter().copied().collect()).map(|address| address.hosts)
        };
        let plain = hosts("postgres://u@h:1/d?keepalives_retries=3&target_session_attrs=read-write", &[]).unwrap();
        let libpqs = "keepalives_count=3&target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8";
        let variables = [("PGHOST", "h"), ("PGPORT", "1"), ("PGUSER", "u"), ("PGDATABASE", "d")];
        assert!(hosts(&format!("postgres://?{libpqs}"), &variables).unwrap() == plain);
        assert!(
            hosts(&format!("postgres://u@h:1/d?{libpqs}"), &[("PGHOST", "other"), ("PGPORT", "2")]).unwrap() == plain
        );
        for refused in ["gssencmode=require", "client_encoding=LATIN1", "target_session_attrs=standby"] {
            assert!(hosts(&format!("postgres://h/d?{refused}"), &[]).is_err(), "{refused}");
        }
    }

    #[test]
    fn each_host_keeps_every_other_setting() {
        let hosts = |hosts: &str| {
            let settings = "options=-cx%3D1&sslmode=require&target_session_attrs=read-write&connect_timeout=3&keepalives_retries=2";
            Address::parse(&format!("postgres://u:p@{hosts}/d?{settings}"), &Env::default()).unwrap().hosts
        };
        assert!(hosts("a:1,b:2") == [hosts("a:1"), hosts("b:2")].concat());
    }
}
