//! Tells this machine's own addresses, which no proxy should see, from others.

use std::net::IpAddr;

/// `host` is written as in a URL.
pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
