//! A topology on two workers, over TCP on loopback.
//!
//! The measuring process starts a copy of itself. Both load the input before the clock starts, and
//! connect after.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use jobs::{Digest, Trial};
use storm_core::Topology;
use storm_core::cluster::{Cluster, Secret};

/// Set for the second process: the address of the first.
const FIRST: &str = "BENCH_OURS_FIRST";

pub fn measure(trial: &Trial, topology: Topology) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own = listener.local_addr()?.to_string();
    let secret = Secret::new("a benchmark on loopback")?;
    if let Ok(first) = env::var(FIRST) {
        println!("{own}");
        Cluster::worker(1, [first, own], secret).listener(listener).run(topology)?;
        return Trial::print_share();
    }
    let mut second = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(FIRST, &own)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(second.stdout.take().context("no pipe")?).lines();
    let mut line = || anyhow::Ok(lines.next().context("the second process ended early")??);
    let peers = [own, line()?];
    trial.measure(|| {
        Cluster::worker(0, peers, secret).listener(listener).run(topology)?;
        serde_json::from_str::<Digest>(&line()?)?.submit();
        Ok(())
    })?;
    ensure!(second.wait()?.success(), "the second process failed");
    Ok(())
}
