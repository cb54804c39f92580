//! The HTTP server. Under `/TOKEN/` it has the page's own files and `api`, and nothing else.

mod guard;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, HOST, HeaderValue};
use axum::http::{StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;

use self::guard::Guard;
use crate::{Cancel, Error, Result, Viewer, assets};

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // The address has the token.
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    guard: Guard,
}

impl Server {
    /// `address` is a port on loopback, or a host and a port. `names` are others that the host goes by.
    pub fn bind(address: &str, names: &[String]) -> Result<Self> {
        let address = match address.trim().trim_start_matches(':').parse::<u64>() {
            Ok(port) => format!("127.0.0.1:{port}"),
            Err(_) => address.trim().into(),
        };
        let listener = TcpListener::bind(&address);
        let listener =
            listener.map_err(|cause| Error::Listen { address: address.clone(), cause })?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let own = Some(own).filter(|_| !bound.ip().is_loopback());
        let guard = Guard::new(names.iter().cloned().chain(own).chain([address]))?;
        Ok(Self { listener, address: bound, guard })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/{}/", self.guard.token)
    }

    /// Returns only if it fails.
    pub fn serve(self, viewer: Viewer) -> Result<()> {
        let token = &self.guard.token;
        // Relative, so that it holds behind a proxy that adds a prefix.
        let with_slash = Redirect::temporary(&format!("{token}/"));
        let routes = Router::new()
            .route(&format!("/{token}"), get(async move || with_slash))
            .route(&format!("/{token}/"), get(file))
            .route(&format!("/{token}/{{name}}"), get(file))
            .route(&format!("/{token}/api"), post(answer))
            .with_state(Arc::new(viewer));
        // The guard comes before routing, whose time would tell how much of a token was right.
        let guarded = Router::new()
            .fallback_service(routes)
            .layer(middleware::from_fn_with_state(Arc::new(self.guard), admit));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), guarded).await
        })?)
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    let token = request.uri().path().split('/').nth(1);
    let refusal = if !host.is_some_and(|host| guard.knows_host(host)) {
        Some(
            "This server does not know the host name in this address. Use localhost or an IP address, or give `wavetap view` the name with --allow-host.\n",
        )
    } else if !token.is_some_and(|token| guard.is_token(token)) {
        Some(
            "This address lacks the token. Open the one that `wavetap view` printed: each run has its own.\n",
        )
    } else {
        None
    };
    let mut response = match refusal {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn file(uri: Uri) -> Response {
    let name = uri.path().rsplit('/').next().filter(|name| !name.is_empty());
    match assets::find(name.unwrap_or("index.html")) {
        Some((media_type, text)) => ([(CONTENT_TYPE, media_type)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// A handler is dropped when its connection closes, which is how the page cancels.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

async fn answer(State(viewer): State<Arc<Viewer>>, body: Bytes) -> Response {
    let cancel = Cancel::default();
    let _waiting = CancelOnDrop(cancel.clone());
    let work = tokio::task::spawn_blocking(move || {
        let question = serde_json::from_slice(&body).map_err(|why| Error::Request(why.to_string()));
        viewer.answer_as_bytes(question?, &cancel)
    });
    match work.await {
        Ok(Ok(json)) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err(Error::Request(problem))) => (StatusCode::BAD_REQUEST, problem).into_response(),
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        Err(panic) => (StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()).into_response(),
    }
}
