//! Real servers for tests and benchmarks, and ways to wait for them.

#![allow(dead_code, reason = "each binary that includes this uses a part")]

#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "redis")]
pub mod redis;

use std::net::TcpListener;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

/// Waits until `done` says so. The limit is only there to end a test that would hang.
#[track_caller]
pub fn until(mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(90), "it did not happen");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `long` if `LONG_FAULT_RUNS` is set.
pub fn rounds(short: usize, long: usize) -> usize {
    if std::env::var_os("LONG_FAULT_RUNS").is_some() { long } else { short }
}

/// A name that no other test or run has used.
pub fn unique(name: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!(
        "{name}-{}-{}",
        SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros(),
        COUNT.fetch_add(1, Relaxed)
    )
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set: run `scripts/services start kafka redis` and `eval \"$(scripts/services env)\"`")
    })
}

/// A server of one test's own, which it may stop.
pub struct Server {
    service: &'static str,
    data: TempDir,
    ports: [u16; 3],
}

impl Server {
    pub fn start(service: &'static str) -> Self {
        // Below the ports that the system gives to clients, which could take one during a restart.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let ports = [(); 3].map(|()| {
            let candidate =
                || 20_000 + ((std::process::id() * 61 + NEXT.fetch_add(1, Relaxed)) % 9000) as u16;
            std::iter::repeat_with(candidate)
                .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
                .unwrap()
        });
        let server = Self { service, data: TempDir::new().unwrap(), ports };
        server.run("start");
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    /// Runs `start`, `stop` or `restart`.
    pub fn run(&self, command: &str) {
        let [port, controller, secure] = self.ports.map(|port| port.to_string());
        let status = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services"))
            .args([command, self.service])
            .env("SERVICES_DATA", self.data.path())
            .envs([("KAFKA_PORT", &port), ("REDIS_PORT", &port)])
            .envs([("KAFKA_CONTROLLER_PORT", controller), ("KAFKA_SECURE_PORT", secure)])
            .status();
        assert!(status.unwrap().success() || std::thread::panicking(), "{command} {} failed", self.service);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("stop");
    }
}

/// A program that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Waits for something that it should bring about before it ends.
    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut() -> bool) {
        until(|| {
            assert_eq!(self.0.try_wait().unwrap(), None, "it ended");
            done()
        });
    }

    pub fn terminate(&mut self) -> ExitStatus {
        assert!(
            Command::new("sh").args(["-c", "kill $0", &self.0.id().to_string()]).status().unwrap().success()
        );
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
