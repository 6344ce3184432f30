//! DRPC, in process and over HTTP.
#![cfg(feature = "drpc")]

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use storm_core::connectors::drpc::{Answer, Drpc, DrpcError, DrpcServer, PerRequest, Requests};
use storm_core::prelude::*;

/// Emits 1 to n.
struct Spread;

#[bolt(emits(Number { n: u64 }))]
impl Spread {
    fn execute(&mut self, args: &str, out: &mut Out<Self>) -> Result<(), std::num::ParseIntError> {
        (1..=args.parse()?).for_each(|n| out.emit(Number { n }));
        Ok(())
    }
}

/// Passes numbers on only after their handler has returned, and fails 666.
#[derive(Default)]
struct Later(Vec<(u64, Held)>);

#[bolt(emits(Number))]
impl Later {
    fn execute(&mut self, n: u64, held: Held, out: &mut Out<Self>) {
        self.0.push((n, held));
        out.wake_after(Duration::from_millis(1));
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        for (n, held) in self.0.drain(..) {
            out.anchored_to([&held]).emit(Number { n });
            if n == 666 { held.fail("an unlucky number") } else { held.ack() }
        }
    }
}

/// Also counts the requests that have state in any task.
struct Sum(PerRequest<Option<u64>>, Arc<AtomicI64>);

#[bolt(emits(Part { n: u64, result: String }))]
impl Sum {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        let sum = self.0.get(out);
        self.1.fetch_add(sum.is_none().into(), SeqCst);
        *sum.get_or_insert(0) += n;
    }

    fn gathered(&mut self, out: &mut Out<Self>) {
        let sum = self.0.take(out);
        self.1.fetch_sub(sum.is_some().into(), SeqCst);
        out.emit(Part { n: sum.unwrap_or(0), result: sum.unwrap_or(0).to_string() });
    }
}

topology! {
    fn triangle(requests: impl Fn() -> Requests + Send + Sync + 'static, live: Arc<AtomicI64>) {
        spout requests = requests(), executors = 2;
        bolt spread = Spread;
        bolt later = Later::default(), executors = 2;
        bolt parts = Sum(PerRequest::default(), live.clone()), executors = 2, tasks = 5;
        bolt total = Sum(PerRequest::default(), live.clone());
        bolt answer = Answer;

        requests -> spread: none;
        spread -> later: shuffle;
        later -> parts: fields(n);
        parts -> total: global;
        total -> answer: none;
    }
}

const ANY_PORT: ([u8; 4], u16) = ([127, 0, 0, 1], 0);

fn local(drpc: &Drpc) -> Topology {
    let drpc = drpc.clone();
    triangle(move || Requests::new(&drpc, "sum"), Arc::default())
}

/// The status and body.
fn http(
    server: &DrpcServer,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let request =
        ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", server.address()));
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let mut response = agent.run(request.body(body).unwrap()).unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn concurrent_requests_are_gathered_apart_and_leave_no_state() {
    let (drpc, live) = (Drpc::new(["sum"]), Arc::<AtomicI64>::default());
    let shared = drpc.clone();
    let running = triangle(move || Requests::new(&shared, "sum"), live.clone()).start().unwrap();
    std::thread::scope(|scope| {
        for first in 0..4 {
            let drpc = &drpc;
            scope.spawn(move || {
                for n in (first..80).step_by(4) {
                    assert_eq!(drpc.call("sum", &n.to_string()), Ok((n * (n + 1) / 2).to_string()));
                }
                let Err(DrpcError::Failed(why)) = drpc.call("sum", "700") else {
                    panic!("a partial sum got out")
                };
                assert!(why.contains("`later`") && why.contains("unlucky"), "{why}");
            });
        }
    });
    running.stop().unwrap();
    assert_eq!(live.load(SeqCst), 0);
}

#[test]
fn http_gives_storms_statuses() {
    let drpc = Drpc::new(["sum"]).max_size(10);
    let (server, _running) = (drpc.listen(ANY_PORT, None).unwrap(), local(&drpc).start().unwrap());
    assert_eq!(http(&server, "GET", "/drpc/sum/%31%30", &[], ""), (200, "55".to_owned()));
    assert_eq!(http(&server, "POST", "/drpc/sum", &[], "0"), (200, "0".to_owned()));
    let (status, body) = http(&server, "GET", "/drpc/sum", &[], "");
    let error: serde_json::Value = serde_json::from_str(&body).unwrap();
    assert_eq!((status, &error["error"]), (400, &"FAILED_REQUEST".into()));
    assert!(error["errorMessage"].as_str().unwrap().contains("`spread`"));
    assert_eq!(http(&server, "GET", "/drpc/product/3", &[], "").0, 404);
    assert_eq!(http(&server, "POST", "/drpc/sum", &[], "12345678901").0, 413);
    assert_eq!(http(&server, "GET", "/drpc/sum/3", &[("sec-fetch-site", "cross-site")], "").0, 403);
    assert_eq!(http(&server, "POST", "/pull/sum", &[], "").0, 404);
}

#[test]
fn requests_have_a_deadline_and_a_cap() {
    let drpc = Drpc::new(["sum"]).deadline(Duration::from_millis(1)).max_waiting(1);
    let server = drpc.listen(ANY_PORT, None).unwrap();
    // The second is not refused, because the first left when its deadline passed.
    assert_eq!([0, 1].map(|_| http(&server, "GET", "/drpc/sum/1", &[], "").0), [504, 504]);
    let full = Drpc::new(["sum"]).max_waiting(0).listen(ANY_PORT, None).unwrap();
    assert_eq!(http(&full, "GET", "/drpc/sum/1", &[], "").0, 503);
}

topology! {
    fn twice(drpc: Drpc) {
        spout requests = Requests::new(&drpc, "echo");
        bolt answer = Answer, tasks = 2;
        requests { result: args } -> answer: all;
    }
}

#[test]
fn several_answers_are_an_error() {
    let drpc = Drpc::new(["echo"]);
    let _running = twice(drpc.clone()).start().unwrap();
    assert!(matches!(drpc.call("echo", "a"), Err(DrpcError::Internal(why)) if why.contains("2 answers")));
}

#[test]
fn topologies_come_and_go_at_a_server_that_stands_alone() {
    let drpc = Drpc::new(["sum"]);
    let server = drpc.stand_alone(ANY_PORT, Some("sesame")).unwrap();
    let pulling = |token: &'static str| {
        let address = server.address().to_string();
        triangle(move || Requests::pull(&address, Some(token), "sum"), Arc::default())
    };
    let refused = pulling("wrong").run().unwrap_err().to_string();
    assert!(refused.contains("`requests`") && refused.contains(&server.address().to_string()), "{refused}");
    assert_eq!(http(&server, "GET", "/drpc/sum/4", &[], "").0, 401);

    let (first, _second) = (pulling("sesame").start().unwrap(), pulling("sesame").start().unwrap());
    assert_eq!(drpc.call("sum", "4").unwrap(), "10");
    first.stop().unwrap();
    for _ in 0..40 {
        assert_eq!(http(&server, "GET", "/drpc/sum/5", &[("authorization", "Bearer sesame")], "").1, "15");
    }
}
