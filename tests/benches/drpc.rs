//! The round trip of a DRPC request, in process and over HTTP on one connection.
#![allow(missing_docs)]

use std::time::Instant;

use storm_core::connectors::drpc::{Answer, Drpc, Requests};
use storm_core::prelude::*;

topology! {
    fn echo(drpc: Drpc) {
        spout requests = Requests::new(&drpc, "echo");
        bolt answer = Answer;
        requests { result: args } -> answer: shuffle;
    }
}

fn time(name: &str, call: impl Fn() -> String) {
    let round = |_| {
        let start = Instant::now();
        assert_eq!(call(), "hello");
        start.elapsed()
    };
    let mut times: Vec<_> = (0..5000).map(round).collect();
    times.sort();
    println!("{name}: p50 {:.0?}, p99 {:.0?}", times[times.len() / 2], times[times.len() * 99 / 100]);
}

fn main() {
    let drpc = Drpc::new(["echo"]);
    let (server, _running) =
        (drpc.listen(([127, 0, 0, 1], 0), None).unwrap(), echo(drpc.clone()).start().unwrap());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let url = format!("http://{}/drpc/echo/hello", server.address());
    time("in process", || drpc.call("echo", "hello").unwrap());
    time("over HTTP", || agent.get(&url).call().unwrap().body_mut().read_to_string().unwrap());
}
