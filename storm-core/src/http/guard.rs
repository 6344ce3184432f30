//! Who may ask.
//!
//! A browser names the site that a request comes from, so any other than ours is refused. A site
//! can pose as ours only by pointing its own name at our address, and then that name is in `Host`:
//! without a token, `Host` must therefore be loopback. A token travels in a header and never in a
//! cookie, so no browser adds it on another site's behalf.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use constant_time_eq::constant_time_eq;

#[derive(Clone)]
pub(crate) struct Guard {
    token: Option<String>,
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}

impl Guard {
    pub(crate) fn new(
        address: SocketAddr,
        token: Option<&str>,
        what: &str,
        advice: &str,
    ) -> Result<Self, String> {
        // One that was read from a file may have its line end.
        match token.map(str::trim) {
            None if !address.ip().to_canonical().is_loopback() => {
                Err(format!("{address} is not a loopback address, so {what} needs a token: {advice}"))
            }
            Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(format!("{what}'s token must be printable ASCII, without spaces, and not empty"))
            }
            token => Ok(Self { token: token.map(str::to_owned) }),
        }
    }

    /// `page` says that the request is for the page itself, which any site may link to.
    pub(crate) fn check(&self, headers: &HeaderMap, page: bool) -> Result<(), (StatusCode, &'static str)> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST.as_str()).unwrap_or_default();
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, origin)| origin == host);
        let foreign = !header(ORIGIN.as_str()).is_none_or(is_ours)
            || !page && !matches!(header("sec-fetch-site"), None | Some("same-origin" | "none"));
        let given = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
        match &self.token {
            _ if foreign => Err((StatusCode::FORBIDDEN, "requests from other sites are refused\n")),
            None if !is_loopback(host) => Err((
                StatusCode::FORBIDDEN,
                "without a token, the host must be localhost or a loopback address\n",
            )),
            Some(token) if !constant_time_eq(token.as_bytes(), given.as_bytes()) => {
                Err((StatusCode::UNAUTHORIZED, "the token is missing or wrong\n"))
            }
            _ => Ok(()),
        }
    }
}
