//! The DRPC examples, called over HTTP.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// An example that is listening, until it is dropped.
struct Served {
    process: Child,
    url: String,
}

impl Served {
    fn start(program: &str) -> Self {
        let mut process =
            Command::new(program).args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let url =
            lines.find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned())).unwrap();
        Self { process, url }
    }

    fn get(&self, args: &str) -> String {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        agent.get(format!("{}/{args}", self.url)).call().unwrap().body_mut().read_to_string().unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn exclaim_appends_a_mark() {
    let exclaim = Served::start(env!("CARGO_BIN_EXE_drpc_exclaim"));
    assert_eq!(
        [exclaim.get("hello"), exclaim.get("a%20b/%C3%A9"), exclaim.get("")],
        ["hello!", "a b/é!", "!"]
    );
}

#[test]
fn reach_counts_distinct_followers() {
    let reach = Served::start(env!("CARGO_BIN_EXE_reach"));
    let expected = |posters: &[u32]| {
        (1..1000).filter(|n| posters.iter().any(|poster| n % poster == 0 && n != poster)).count().to_string()
    };
    assert_eq!(reach.get("example.com/storm"), expected(&[2, 3, 5]));
    assert_eq!(reach.get("example.com/rust"), expected(&[3, 7]));
    assert_eq!([reach.get("example.com/quiet"), reach.get("unknown")], ["0", "0"]);
}
