//! `wavetap view` and `wavetap report`: the server by HTTP, and the page in Chromium.

mod index;
mod page;
mod report;
mod server;
mod timeline;
mod written;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

pub use self::page::browse;
use crate::support::{Place, Ran, Running, WAVETAP};

/// A server that is stopped when this is dropped.
struct Served {
    running: Option<Running>,
    /// Its address and port.
    host: String,
    token: String,
}

struct Response {
    status: u16,
    /// In lower case.
    headers: String,
    body: String,
}

impl Served {
    #[track_caller]
    fn start(place: &Place, arguments: &[&str]) -> Self {
        Self::of(Running::start(place.command(WAVETAP).arg("view").args(arguments)))
    }

    #[track_caller]
    fn of(mut running: Running) -> Self {
        let url = running.line();
        let ["http:", "", host, token, ""] = *url.split('/').collect::<Vec<_>>() else {
            panic!("no address in {url:?}: {}", running.finish().stderr)
        };
        Self { running: Some(running), host: host.into(), token: token.into() }
    }

    /// Sends a request, and leaves its answer unread.
    fn send(&self, method: &str, path: &str, host: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let length = body.len();
        let headers = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {length}");
        stream
            .write_all(format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }

    fn request(&self, method: &str, path: &str, host: &str, body: &str) -> Response {
        let mut text = String::new();
        self.send(method, path, host, body).read_to_string(&mut text).unwrap();
        let (headers, body) = text.split_once("\r\n\r\n").unwrap();
        let status = headers.split(' ').nth(1).unwrap().parse().unwrap();
        Response { status, headers: headers.to_lowercase(), body: body.into() }
    }

    fn post(&self, question: &Value) -> Response {
        self.request("POST", &format!("/{}/api", self.token), &self.host, &question.to_string())
    }

    #[track_caller]
    fn ask(&self, question: Value) -> Value {
        let response = self.post(&question);
        assert_eq!(response.status, 200, "{question}: {}", response.body);
        serde_json::from_str(&response.body).unwrap()
    }

    fn recording(&self) -> Value {
        self.ask(json!({ "ask": "recording" }))
    }

    /// The events of every lane, counted from what is drawn of the whole recording.
    fn drawn_events(&self, pixels: u32) -> i64 {
        let recording = self.recording();
        let lanes = items(&recording["tracks"]).flat_map(|track| items(&track["lanes"]));
        let lanes: Vec<_> = lanes.map(|lane| &lane["number"]).collect();
        let span = span(integer(&recording["extent"][0]), integer(&recording["extent"][1]));
        let drawn =
            self.ask(json!({ "ask": "slices", "span": span, "pixels": pixels, "lanes": lanes }));
        items(&drawn["lanes"]).flat_map(items).map(|slice| integer(&slice[3])).sum()
    }

    fn stop(mut self) -> Ran {
        let running = self.running.take().unwrap();
        running.signal(libc::SIGINT);
        running.finish()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.signal(libc::SIGKILL);
            running.finish();
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Large ones come as text.
fn integer(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

fn span(start: i64, end: i64) -> Value {
    json!({ "start": start.to_string(), "end": end.to_string() })
}
