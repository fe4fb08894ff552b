//! A provider and an API in one, scripted by each test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// With its query.
    pub(crate) path: String,
    head: Vec<String>,
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

type Script = dyn Fn(&Request) -> String + Send + Sync;

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    script: Arc<Mutex<Arc<Script>>>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default(), script: Arc::new(Mutex::new(Arc::new(|_| says("hello")))) };
        let (requests, script) = (server.requests.clone(), server.script.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, script) = (requests.clone(), script.lock().clone());
                std::thread::spawn(move || {
                    let request = read(&stream)?;
                    requests.lock().push(request.clone());
                    stream.write_all(script(&request).as_bytes()).ok()
                });
            }
        });
        server
    }

    /// The script returns a whole HTTP answer.
    pub(crate) fn script(&self, script: impl Fn(&Request) -> String + Send + Sync + 'static) {
        *self.script.lock() = Arc::new(script);
    }

    /// The model makes these calls, and then answers with their results. `api` answers the calls.
    pub(crate) fn agent(&self, calls: Value, api: impl Fn(&Request) -> String + Send + Sync + 'static) {
        self.script(move |request| {
            let Some(messages) = request.body["messages"].as_array() else { return api(request) };
            let results: Vec<_> =
                messages.iter().filter(|m| m["role"] == "tool").map(|m| m["content"].as_str().unwrap()).collect();
            if results.is_empty() { self::calls(calls.clone()) } else { says(&results.join("|")) }
        });
    }

    pub(crate) fn hits(&self, path: &str) -> Vec<Request> {
        self.requests.lock().iter().filter(|request| request.path.starts_with(path)).cloned().collect()
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut request = Request { path: head.first()?.split(' ').nth(1)?.into(), head, body: Value::Null };
    let mut body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Some(request)
}

pub(crate) fn answer(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}")
}

pub(crate) fn says(text: &str) -> String {
    turn(json!({"content": text}))
}

/// `calls` maps each tool to its arguments.
pub(crate) fn calls(calls: Value) -> String {
    let calls = calls
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, args)| json!({"function": {"name": name, "arguments": args.to_string()}}));
    turn(json!({"tool_calls": calls.collect::<Value>()}))
}

fn turn(delta: Value) -> String {
    let event = json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    answer(200, &format!("data: {event}\n\ndata: [DONE]\n\n"))
}

pub(crate) fn never() -> String {
    std::thread::sleep(Duration::from_secs(120));
    String::new()
}
