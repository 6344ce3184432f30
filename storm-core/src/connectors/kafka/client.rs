//! A cluster's address and settings, and the clients made from them. No message holds a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use super::{Source, Target};

/// A Kafka cluster, from which spouts and sinks are made. It connects only when they open.
#[derive(Clone)]
#[must_use]
pub struct Kafka {
    brokers: String,
    settings: BTreeMap<String, String>,
    pub(super) connect_timeout: Duration,
}

impl Kafka {
    /// `brokers` is `host:port`, or several with commas between.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { brokers: brokers.into(), settings: BTreeMap::new(), connect_timeout: Duration::from_secs(5) }
    }

    /// Gives every client a librdkafka setting, such as `security.protocol` or `sasl.password`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// How long a component that opens waits for the cluster to answer. The default is 5 s.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// A topic to read, as consumer group `group`.
    pub fn source(&self, topic: impl Into<String>, group: impl Into<String>) -> Source {
        Source::new(self.clone(), topic.into(), group.into())
    }

    /// A topic to write.
    pub fn target(&self, topic: impl Into<String>) -> Target {
        Target::new(self.clone(), topic.into())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// A setting that is a number. One that is not is refused when a client is made.
    pub(super) fn number(&self, name: &str, default: u64) -> u64 {
        self.get(name).and_then(|value| value.parse().ok()).unwrap_or(default)
    }

    /// `defaults`, then the user's settings, then those that the guarantees rest on.
    pub(super) fn config(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<ClientConfig, String> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("reconnect.backoff.max.ms", "1000");
        config.set_log_level(if self.get("debug").is_some() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Warning
        });
        let own = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in defaults.iter().copied().chain(own).chain(fixed.iter().copied()) {
            config.set(name, value);
        }
        match fixed.iter().find(|(name, value)| self.get(name).is_some_and(|own| own != *value)) {
            Some((name, value)) => {
                Err(format!("setting `{name}` cannot be changed from `{value}`: remove it"))
            }
            None => Ok(config),
        }
    }

    /// Says where something happened.
    pub(super) fn explain(&self, problem: impl fmt::Display) -> String {
        let mut problem = problem.to_string();
        for (_, secret) in self.settings.iter().filter(|(name, value)| is_secret(name) && !value.is_empty()) {
            problem = problem.replace(secret, "***");
        }
        format!("Kafka at {}: {problem}", self.brokers)
    }

    /// Waits for the cluster, and returns the number of partitions of `topic`. `poll` serves the
    /// client's events. A topic that `may_appear` is waited for.
    pub(super) fn reach<C: ClientContext + AsRef<Log>>(
        &self,
        client: &Client<C>,
        topic: &str,
        may_appear: bool,
        mut poll: impl FnMut(),
    ) -> Result<usize, String> {
        let (started, mut patience) = (Instant::now(), Duration::from_millis(500));
        loop {
            let left = self.connect_timeout.saturating_sub(started.elapsed());
            let error = match partitions(client, topic, patience.min(left)) {
                Ok(count) => return Ok(count),
                Err(error) => error,
            };
            poll();
            let log: &Log = (**client.context()).as_ref();
            let (code, reason) = log.last.lock().clone().unwrap_or((error, error.to_string()));
            let late = started.elapsed() >= self.connect_timeout;
            match error {
                Code::UnknownTopicOrPartition if late || !may_appear => {
                    return Err(format!("there is no topic `{topic}`"));
                }
                Code::TopicAuthorizationFailed | Code::InvalidTopic => {
                    return Err(format!("topic `{topic}` cannot be used: {error}"));
                }
                _ if code == Code::Authentication => return Err(reason),
                _ if late => return Err(format!("no answer within {:?}: {reason}", self.connect_timeout)),
                _ => std::thread::sleep(Duration::from_millis(50)),
            }
            patience = (patience * 2).min(Duration::from_secs(2));
        }
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.settings.keys().collect();
        f.debug_struct("Kafka")
            .field("brokers", &self.brokers)
            .field("settings", &names)
            .finish_non_exhaustive()
    }
}

fn is_secret(name: &str) -> bool {
    ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config"]
        .iter()
        .any(|part| name.contains(part))
}

pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T, String> {
    config.create_with_context(context).map_err(|error| match error {
        // This error's own text ends with the value.
        KafkaError::ClientConfig(_, problem, name, _) => format!("setting `{name}` is refused: {problem}"),
        error => error.to_string(),
    })
}

pub(super) fn code(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

/// How many partitions a topic has.
pub(super) fn partitions<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Result<usize, Code> {
    let metadata = client.fetch_metadata(Some(topic), timeout).map_err(|error| code(&error))?;
    let topic = metadata.topics().first().ok_or(Code::UnknownTopicOrPartition)?;
    topic.error().map_or(Ok(topic.partitions().len()), |error| Err(error.into()))
}

/// Passes a client's messages on to `tracing`, and keeps the reason for its last error.
pub(super) struct Log {
    kafka: Kafka,
    pub(super) last: Mutex<Option<(Code, String)>>,
    /// How many messages it has had.
    pub(super) count: AtomicUsize,
    warned: Mutex<Option<Instant>>,
}

impl Log {
    pub(super) fn new(kafka: &Kafka) -> Self {
        Self { kafka: kafka.clone(), last: Mutex::new(None), count: 0.into(), warned: Mutex::new(None) }
    }
}

impl ClientContext for Log {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        self.count.fetch_add(1, Relaxed);
        tracing::debug!("{}", self.kafka.explain(message));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // This one only sums up others, which say why.
        if code(&error) != Code::AllBrokersDown {
            // An outage gives many errors a second.
            let mut warned = self.warned.lock();
            if warned.is_none_or(|at| at.elapsed() >= Duration::from_secs(10)) {
                *warned = Some(Instant::now());
                tracing::warn!("{}", self.kafka.explain(reason));
            }
            *self.last.lock() = Some((code(&error), reason.to_owned()));
        }
    }
}
