//! The examples on several processes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn printed(program: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn parallelism_has_five_executors_in_each_of_two_workers() {
    let program = env!("CARGO_BIN_EXE_parallelism");
    let plan = printed(program, &["--workers", "2", "--plan"], "");
    let rows: Vec<Vec<_>> = plan.lines().map(|line| line.split_whitespace().collect()).collect();
    let executors =
        rows.iter().filter(|row| row.first().is_some_and(|it| ["blue", "green", "yellow"].contains(it)));
    assert_eq!(String::from_iter(executors.map(|row| row[2])), "0101010101", "{plan}");

    let sorted = |arguments| {
        let mut lines: Vec<_> = printed(program, arguments, "").lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let spread = sorted(&["--workers", "2"]);
    assert_eq!(spread.iter().filter(|line| line.contains("runs task")).count(), 12);
    assert_eq!(spread, sorted(&[]));
}

#[test]
fn word_count_prints_the_same_once_on_any_number_of_workers() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(10);
    let word =
        |_| format!("wört{}{}", rng.random_range(0..3000), if rng.random_bool(0.1) { '\n' } else { ' ' });
    let (text, directory) = (String::from_iter((0..200_000).map(word)), tempfile::tempdir().unwrap());
    let file = directory.path().join("text");
    std::fs::write(&file, &text).unwrap();
    let (program, file) = (env!("CARGO_BIN_EXE_word_count"), file.to_str().unwrap());

    let expected = printed(program, &[file], "");
    assert_eq!(expected.lines().count(), 3000);
    assert!(printed(program, &[file, "--workers", "2"], "") == expected);
    assert!(printed(program, &[file, "--workers", "3", "--threads", "4"], "") == expected);
    assert!(printed(program, &["--workers", "2", "--threads", "3"], &text) == expected);
}

/// A process that runs until it is dropped.
struct Alive(Child);

impl Drop for Alive {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127.0.0.0/8")]
fn reach_answers_again_after_either_worker_is_killed() {
    let mut server = Command::new(env!("CARGO_BIN_EXE_drpc_server"));
    server.args(["reach", "--listen", "127.0.0.1:0", "--deadline", "3s"]).stderr(Stdio::piped());
    let mut server = Alive(server.spawn().unwrap());
    let line = BufReader::new(server.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let address = line.trim_start_matches("listening on http://").trim_end_matches("/drpc");

    // A loopback address that only this process uses, so its ports are free.
    let [_, a, b, c] = std::process::id().to_be_bytes();
    let peers = [17_000, 17_001].map(|port| format!("127.{}.{b}.{c}:{port}", a + 100)).join(",");
    let start = |index: usize| {
        let mut worker = Command::new(env!("CARGO_BIN_EXE_reach"));
        worker.args([
            "--server",
            address,
            "--worker",
            &index.to_string(),
            "--peers",
            &peers,
            "--log",
            "error",
        ]);
        Alive(worker.env("STORM_WORKER_SECRET", "known to these two workers").spawn().unwrap())
    };
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    // A request that was in flight fails, and its caller asks again.
    let answer = || {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            match agent.get(format!("http://{address}/drpc/reach/example.com/rust")).call() {
                Ok(mut response) => return response.body_mut().read_to_string().unwrap(),
                Err(error) => assert!(Instant::now() < deadline, "{error}"),
            }
        }
    };
    let expected = (1..1000).filter(|n| [3, 7].iter().any(|poster| n % poster == 0 && n != poster)).count();

    let mut workers = vec![start(0), start(1)];
    assert_eq!(answer(), expected.to_string());
    for index in [1, 0] {
        drop(workers.remove(index));
        workers.insert(index, start(index));
        assert_eq!(answer(), expected.to_string());
    }
}
