//! Who is answered: whoever has the token, and calls this host by a name that is known to be its own.
//!
//! A web page can point a name of its own at 127.0.0.1 and so become our origin. It cannot do that with
//! an address, so any address is taken. Ports are not compared, since tunnels change them.

use std::io;
use std::net::IpAddr;

use axum::http::uri::Authority;
use rustix::rand::{GetRandomFlags, getrandom};

pub struct Guard {
    pub token: String,
    names: Vec<String>,
}

/// A host's name or address, without its port or brackets.
fn bare_host(authority: &str) -> Option<String> {
    let authority: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
}

impl Guard {
    pub fn new(names: impl Iterator<Item = String>) -> io::Result<Self> {
        let mut random = [0; 16];
        // The kernel fills a request this small whole.
        getrandom(&mut random, GetRandomFlags::empty())?;
        let names = names.chain(["localhost".into()]).filter_map(|name| bare_host(&name)).collect();
        Ok(Self { token: format!("{:032x}", u128::from_ne_bytes(random)), names })
    }

    pub fn knows_host(&self, header: &str) -> bool {
        bare_host(header)
            .is_some_and(|host| host.parse::<IpAddr>().is_ok() || self.names.contains(&host))
    }

    /// Takes as long wherever the first difference is.
    pub fn is_token(&self, given: &str) -> bool {
        let differences =
            given.bytes().zip(self.token.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
        given.len() == self.token.len() && differences == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_given_names_are_known_on_any_port() {
        let guard = Guard::new(["GPU-box:80".to_owned()].into_iter()).unwrap();
        for host in ["localhost:9", "LOCALHOST", "127.0.0.1:8080", "[::1]:1", "gpu-box:7"] {
            assert!(guard.knows_host(host), "{host}");
        }
        for host in
            ["", "other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost"]
        {
            assert!(!guard.knows_host(host), "{host}");
        }
    }
}
