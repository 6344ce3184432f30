//! `--ui`: serving a run, and sending verbs to one that another process serves.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde_json::json;
use ureq::http::Request;

use super::options::count;
use crate::Error;
use crate::ui::Ui;

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Verb {
    Status,
    Activate,
    Deactivate,
    Stop,
}

#[derive(Args)]
#[group(skip)]
pub(super) struct Remote {
    /// Serve the live page and /metrics on this port of loopback, or on HOST:PORT
    #[arg(id = "storm-ui", long = "ui", env = "STORM_UI", value_name = "ADDR", value_parser = address)]
    address: Option<SocketAddr>,

    /// The secret that every request must carry; needed on any address but loopback
    #[arg(id = "storm-ui-token", long = "ui-token", env = "STORM_UI_TOKEN", value_name = "TOKEN")]
    #[arg(hide_env_values = true)]
    token: Option<String>,

    /// Send a verb to the job that is running at --ui, and exit
    #[arg(id = "storm-send", long = "send", value_name = "VERB", group = "storm-instead")]
    verb: Option<Verb>,

    /// Change a component's executors in the job that is running at --ui, and exit
    #[arg(id = "storm-rebalance", long = "rebalance", value_name = "NAME=N", group = "storm-instead")]
    #[arg(value_parser = count)]
    rebalance: Option<(String, usize)>,
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Remote").field("address", &self.address).finish_non_exhaustive()
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.trim_start_matches("http://").trim_end_matches('/').to_socket_addrs();
    let found = found.map_err(|error| format!("{error}; expected a port, or HOST:PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that host has no address".to_owned())
}

impl Remote {
    pub(super) fn bind(&self) -> Result<Option<Ui>, Error> {
        self.address.map(|address| Ui::bind(address, self.token.as_deref())).transpose()
    }

    /// Sends the verb, if there is one, and returns the job's answer.
    pub(super) fn send(&self) -> Option<Result<String, Error>> {
        let (method, path, body) = match (self.verb, &self.rebalance) {
            (Some(Verb::Status), _) => ("GET", "health", String::new()),
            (Some(Verb::Activate), _) => ("POST", "api/activate", String::new()),
            (Some(Verb::Deactivate), _) => ("POST", "api/deactivate", String::new()),
            (Some(Verb::Stop), _) => ("POST", "api/stop", String::new()),
            (None, Some((component, executors))) => (
                "POST",
                "api/rebalance",
                json!({ "component": component, "executors": executors }).to_string(),
            ),
            (None, None) => return None,
        };
        Some(self.request(method, path, body))
    }

    fn request(&self, method: &str, path: &str, body: String) -> Result<String, Error> {
        let missing = || Error::Invalid(vec!["say where the job is running, with --ui ADDR".to_owned()]);
        let mut address = self.address.ok_or_else(missing)?;
        // The job's own setting serves here too, even when that is "every address".
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let mut request = Request::builder().method(method).uri(format!("http://{address}/{path}"));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        // A rebalance answers once the job has drained, however long that takes.
        let patience = self.rebalance.is_none().then_some(Duration::from_secs(30));
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(patience).build().new_agent();
        let exchange = || -> Result<_, ureq::Error> {
            let mut response = agent.run(request.header("content-type", "application/json").body(body)?)?;
            Ok((response.status().is_success(), response.body_mut().read_to_string()?))
        };
        match exchange() {
            Ok((true, answer)) => Ok(answer),
            Ok((false, answer)) => {
                Err(Error::System(format!("the job at {address} says: {}", answer.trim_end())))
            }
            Err(error) => Err(Error::System(format!("no job answers at {address}: {error}"))),
        }
    }
}
