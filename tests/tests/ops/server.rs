//! The HTTP side, and the verbs from a second process. Every request goes to a server started here.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;

use storm_core::graph::Graph;
use storm_core::metrics::{Metrics, Status};
use storm_core::prelude::*;
use storm_core::ui::{Serving, Ui};
use storm_core::{Error, Running};

use crate::cli::{Job, command, outcome};
use crate::jobs::{Numbers, chain, eventually};

pub struct Served {
    pub address: SocketAddr,
    pub running: Running,
    pub serving: Serving,
}

impl Served {
    pub fn new(topology: Topology, token: Option<&str>) -> Self {
        let (ui, running) = (Ui::bind(([127, 0, 0, 1], 0), token).unwrap(), topology.start().unwrap());
        let served = Self { address: ui.address(), serving: ui.serve(running.handle()).unwrap(), running };
        served.reaches(Status::Active);
        served
    }

    pub fn reaches(&self, status: Status) {
        eventually(|| (self.running.handle().status() == status).then_some(()));
    }

    /// The status, headers and body of the answer.
    fn exchange(&self, request: &str, headers: &[&str], body: &str) -> (u16, String, String) {
        let host = format!("Host: {}", self.address);
        let host = (!headers.iter().any(|header| header.starts_with("Host"))).then_some(&*host);
        let headers: String =
            headers.iter().copied().chain(host).flat_map(|header| [header, "\r\n"]).collect();
        let length = body.len();
        let request = format!(
            "{request} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
    }

    fn code(&self, request: &str, headers: &[&str]) -> u16 {
        self.exchange(request, headers, "").0
    }

    fn get(&self, path: &str) -> (u16, String) {
        let (code, _, body) = self.exchange(&format!("GET {path}"), &[], "");
        (code, body)
    }

    fn rebalance(&self, component: &str, executors: usize) -> (u16, String) {
        let body = format!(r#"{{"component": "{component}", "executors": {executors}}}"#);
        let (code, _, body) =
            self.exchange("POST /api/rebalance", &["Content-Type: application/json"], &body);
        (code, body)
    }
}

const DATA: [&str; 10] = [
    "GET /metrics",
    "GET /health",
    "GET /api/metrics",
    "GET /api/graph",
    "GET /api/drawing",
    "GET /api/live",
    "POST /api/activate",
    "POST /api/deactivate",
    "POST /api/stop",
    "POST /api/rebalance",
];

#[test]
fn metrics_are_served_as_text_and_json() {
    let served = Served::new(chain(100), None);
    eventually(|| (served.running.handle().metrics()["numbers"].acked == 99).then_some(()));
    let line = r#"storm_acked_total{topology="chain",component="numbers",task="3"} 99"#;
    assert!(served.get("/metrics").1.contains(line));
    let metrics: Metrics = serde_json::from_str(&served.get("/api/metrics").1).unwrap();
    assert_eq!(metrics["numbers"].acked, 99);
    let graph: Graph = serde_json::from_str(&served.get("/api/graph").1).unwrap();
    assert_eq!(graph, chain(0).graph().unwrap());
    assert_eq!(served.get("/api/live?component=99").0, 200);
    assert_eq!(served.get("/api/live?component=x").0, 400);
}

#[test]
fn verbs_need_a_post_and_health_follows_them() {
    let served = Served::new(chain(100), None);
    assert_eq!((served.get("/api/stop").0, served.get("/health")), (405, (200, "active\n".to_owned())));
    for (verb, status, health) in [
        ("deactivate", Status::Inactive, 200),
        ("activate", Status::Active, 200),
        ("stop", Status::Finished, 503),
    ] {
        assert_eq!(served.code(&format!("POST /api/{verb}"), &[]), 202);
        served.reaches(status);
        assert_eq!(served.get("/health"), (health, format!("{status}\n")));
    }
    assert_eq!((served.code("POST /api/activate", &[]), served.rebalance("pass", 2).0), (409, 409));
}

struct Pinned(Rc<()>);

#[bolt]
impl Pinned {
    fn execute(&mut self) {
        assert_eq!(Rc::strong_count(&self.0), 1);
    }
}

topology! {
    fn pinned() {
        spout numbers = Numbers(0..10);
        bolt pinned = Pinned(Rc::new(())), tasks = 2;

        numbers -> pinned: shuffle;
    }
}

#[test]
fn a_rebalance_that_cannot_be_done_says_why_and_changes_nothing() {
    let served = Served::new(pinned(), None);
    for (component, executors, why) in [
        ("pinned", 2, "is not `Send`"),
        ("pinned", 3, "fewer tasks (2) than executors (3)"),
        ("pinned", 0, "at least one executor"),
        ("pined", 1, "the components are `numbers`, `pinned`"),
    ] {
        let (code, answer) = served.rebalance(component, executors);
        assert!(code == 409 && answer.contains(why), "{code} {answer}");
    }
    assert_eq!(served.running.handle().graph(), pinned().graph().unwrap());
    assert_eq!(served.running.handle().status(), Status::Active);
}

#[test]
fn other_sites_and_other_host_names_are_refused() {
    let served = Served::new(chain(0), None);
    let foreign: [&[&str]; 8] = [
        &["Origin: https://other.test"],
        &["Origin: null"],
        &["Origin: http://127.0.0.1:1"],
        &["Sec-Fetch-Site: cross-site"],
        &["Sec-Fetch-Site: same-site"],
        &["Host: other.test", "Origin: http://other.test", "Sec-Fetch-Site: same-origin"],
        &["Host: localhost.other.test"],
        &["Host: 127.0.0.1.other.test:80"],
    ];
    for (request, headers) in DATA.iter().flat_map(|request| foreign.map(|headers| (request, headers))) {
        assert_eq!(served.code(request, headers), 403, "{request} {headers:?}");
    }
    assert_eq!(served.running.handle().status(), Status::Active);
    for host in ["localhost:9", "[::1]:9", "127.0.0.1"] {
        assert_eq!(
            served.code("GET /metrics", &[&format!("Host: {host}"), &format!("Origin: http://{host}")]),
            200
        );
    }
    let (code, head, _) = served.exchange("GET /", &["Sec-Fetch-Site: cross-site"], "");
    assert!(
        code == 200 && head.contains("frame-ancestors 'none'") && !head.contains("access-control"),
        "{head}"
    );
}

#[test]
fn with_a_token_nothing_is_told_or_done_without_it() {
    let served = Served::new(chain(0), Some("sesame\r\n"));
    for request in DATA.iter().chain(&["GET /"]) {
        for header in
            ["Accept: */*", "Authorization: Bearer sesam", "Authorization: Bearer", "Cookie: token=sesame"]
        {
            let (code, _, body) = served.exchange(request, &[header], "");
            assert!(code == 401 && !body.contains("chain"), "{request} {header}");
        }
    }
    let token = "Authorization: Bearer sesame";
    assert_eq!(served.code("GET /metrics", &[token, "Host: job.test"]), 200);
    assert_eq!(served.code("POST /api/stop", &[token, "Origin: https://other.test"]), 403);
    assert_eq!(served.running.handle().status(), Status::Active);
}

#[test]
fn an_address_that_cannot_be_served_is_refused_before_any_tuple_flows() {
    assert!(matches!(Ui::bind(([127, 0, 0, 1], 0), Some(" ")), Err(Error::Invalid(_))));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, expected, message) in [
        ("0.0.0.0:0".to_owned(), 2, "needs a token"),
        ("[::]:0".to_owned(), 2, "needs a token"),
        ("99999".to_owned(), 2, "expected a port, or HOST:PORT"),
        (taken.local_addr().unwrap().to_string(), 1, "cannot listen on"),
    ] {
        let (code, _, log) = outcome(&mut command(&format!("1 --ui {address}")));
        assert!(code == expected && log.contains(message) && !log.contains("adding"), "{code} {log}");
    }
}

#[test]
fn a_second_process_steers_a_running_job() {
    let mut job = Job::start(command("10 --wait --ui 0").env("STORM_UI_TOKEN", "sesame"));
    let address = job.logs("the UI is at ");
    assert!(address.starts_with("http://127.0.0.1:"));
    let send = |arguments: &str| {
        outcome(command(arguments).env("STORM_UI", &address).env("STORM_UI_TOKEN", "sesame"))
    };
    let reaches = |status: &str| {
        eventually(|| (send("--send status") == (0, status.into(), String::new())).then_some(()))
    };
    reaches("active\n");

    let (code, _, log) = send("--send stop --ui-token wrong");
    assert!(code == 1 && log.contains("the token is missing or wrong"), "{log}");
    let (code, _, log) = send("--rebalance add=5");
    assert!(code == 1 && log.contains("fewer tasks (4)"), "{log}");
    assert_eq!(send("10 --wait --rebalance add=3").1, "`add` now has 3 executors\n");
    send("--send deactivate");
    reaches("inactive\n");
    send("--send activate");
    reaches("active\n");
    assert_eq!(send("--send stop"), (0, "stopping\n".to_owned(), String::new()));
    let (code, printed) = job.end();
    assert!(code == Some(0) && printed.ends_with("stopped true\n"), "{printed}");

    let (code, _, log) = outcome(&mut command("--send stop"));
    assert!(code == 2 && log.contains("--ui ADDR"), "{log}");
}
