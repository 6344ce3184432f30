//! Carries requests from a server that stands alone to a spout in this process, and answers back.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::hub::{Drpc, DrpcError};
use super::routes::{MAX_ANSWER, PULL};

/// How many requests one spout task has at once.
const LINES: usize = 8;

/// Marks a request that no spout here has emitted, so that another topology may.
pub(super) const UNTAKEN: &str = "it was not taken";

fn path_of(function: &str) -> String {
    format!("/pull/{}", percent_encoding::utf8_percent_encode(function, percent_encoding::NON_ALPHANUMERIC))
}

#[derive(Clone)]
pub(super) struct Server {
    agent: ureq::Agent,
    address: String,
    token: Option<String>,
}

/// Stops the pulling when dropped.
pub(super) struct Pulling(Arc<AtomicBool>);

impl Drop for Pulling {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Server {
    pub(super) fn new(address: &str, token: Option<&str>) -> Self {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections_per_host(LINES)
            .timeout_connect(Some(Duration::from_secs(3)))
            .timeout_global(Some(2 * PULL));
        let address = address.trim_start_matches("http://").trim_end_matches('/').to_owned();
        Self {
            agent: config.build().into(),
            address,
            token: token.map(|token| format!("Bearer {}", token.trim())),
        }
    }

    fn ask(&self, method: &str, path: &str, body: String) -> Result<String, ureq::Error> {
        let mut request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        if let Some(token) = &self.token {
            request = request.header("authorization", token);
        }
        let mut response = self.agent.run(request.header("content-type", "application/json").body(body)?)?;
        response.body_mut().with_config().limit(MAX_ANSWER as u64).read_to_string()
    }

    /// Finds a wrong address, token or function.
    pub(super) fn check(&self, function: &str) -> Result<(), String> {
        self.ask("GET", &path_of(function), String::new()).map(drop).map_err(|error| {
            let problem = match error {
                ureq::Error::StatusCode(401) => "its token is missing or wrong".to_owned(),
                ureq::Error::StatusCode(404) => {
                    "it does not offer that function to other processes".to_owned()
                }
                error => error.to_string(),
            };
            format!("cannot pull `{function}` from the DRPC server at {}: {problem}", self.address)
        })
    }

    /// Starts calling `local` with the server's requests for `function`.
    pub(super) fn pull(&self, function: &str, local: &Drpc) -> std::io::Result<Pulling> {
        let pulling = Pulling(Arc::default());
        for _ in 0..LINES {
            let (server, stopped, local) = (self.clone(), Arc::clone(&pulling.0), local.clone());
            let (path, function) = (path_of(function), function.to_owned());
            let line = move || {
                while !stopped.load(Relaxed) {
                    if let Err(error) = server.carry(&path, &function, &local, &stopped) {
                        tracing::warn!("the DRPC server at {} cannot be reached: {error}", server.address);
                        std::thread::sleep(Duration::from_millis(500));
                    }
                }
            };
            std::thread::Builder::new().name("drpc-pull".to_owned()).spawn(line)?;
        }
        Ok(pulling)
    }

    fn carry(
        &self,
        path: &str,
        function: &str,
        local: &Drpc,
        stopped: &AtomicBool,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let Some((id, args)): Option<(u64, String)> =
            serde_json::from_str(&self.ask("POST", path, String::new())?)?
        else {
            return Ok(());
        };
        // A spout that has stopped reading gives the request back, for another topology to take.
        let outcome = (!stopped.load(Relaxed)).then(|| local.call(function, &args));
        let outcome =
            outcome.filter(|outcome| !matches!(outcome, Err(DrpcError::Unavailable(why)) if why == UNTAKEN));
        self.ask("POST", &format!("/answer/{id}"), serde_json::to_string(&outcome)?)?;
        Ok(())
    }
}
