//! Serves metrics in Prometheus's text format.

mod devices;
mod work;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::net::TcpListener;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use wavetap_base::terminal::message;

pub use self::devices::Exporter;
pub(crate) use self::work::serve_work;
use crate::{Error, Result};

/// Each metric's lines, by its name.
#[derive(Default)]
struct Families(BTreeMap<String, String>);

impl Families {
    fn text(self) -> String {
        self.0.into_values().collect()
    }

    fn add(&mut self, name: &str, help: &str, labels: &str, value: f64) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let heading = || format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        let lines = self.0.entry(name.into()).or_insert_with(heading);
        let _ = writeln!(lines, "{name}{{{labels}}} {value}");
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

struct Endpoint(TcpListener);

impl Endpoint {
    /// `offset` is added to a port that is not 0. A port alone is for this host alone.
    fn bind(address: &str, offset: u32) -> Result<Self> {
        let (host, port) = address.trim().rsplit_once(':').unwrap_or(("", address.trim()));
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        let address = match port.parse::<u64>() {
            Ok(port) => {
                format!("{host}:{}", if port == 0 { 0 } else { port.saturating_add(offset.into()) })
            }
            Err(_) => address.trim().into(),
        };
        let listener =
            TcpListener::bind(&address).map_err(|cause| Error::Listen { address, cause })?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    fn serve(self, page: impl Fn() -> String + Clone + Send + Sync + 'static) -> io::Result<()> {
        message(&format!("serving metrics at http://{}/metrics", self.0.local_addr()?));
        let metrics =
            async move || ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page());
        let routes = Router::new().route("/metrics", get(metrics));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(self.0)?, routes).await };
        wavetap_collect::spawn_without_signals("metrics", move || drop(runtime.block_on(serve)))
    }
}
