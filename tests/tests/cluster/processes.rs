//! Real processes, from the command line, which are killed and frozen.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::support::{Relay, listener, until};

const NUMBERS: u64 = 30_000;

fn totals() -> String {
    let mut lines: Vec<_> =
        (0..100).map(|key| format!("{key} {}\n", (key..NUMBERS).step_by(100).sum::<u64>())).collect();
    lines.sort();
    lines.concat()
}

fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

fn is_gone(process: u32) -> bool {
    !fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A directory for a run's state, the file that lets it finish, and its output.
struct Scene(TempDir);

struct Process {
    child: Child,
    out: PathBuf,
    log: PathBuf,
}

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn start(&self, name: &str, arguments: &str) -> Process {
        let [out, log] = ["out", "log"].map(|kind| self.0.path().join(format!("{name}.{kind}")));
        let child = Command::new(env!("CARGO_BIN_EXE_tally"))
            .args(format!("{NUMBERS} --finish-when finish --checkpoint-interval 20ms {arguments}").split(' '))
            .current_dir(&self.0)
            .env("STORM_WORKER_SECRET", "known to the workers of these tests")
            .stdout(File::create(&out).unwrap())
            .stderr(File::create(&log).unwrap())
            .spawn();
        Process { child: child.unwrap(), out, log }
    }

    fn await_checkpoint(&self) {
        let newest = || {
            let names = fs::read_dir(self.0.path().join("state")).into_iter().flatten().flatten();
            names
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|it| it == "json"))
                .max()
        };
        let before = newest();
        until("it writes a checkpoint", || newest() > before);
    }

    fn let_finish(&self) {
        File::create(self.0.path().join("finish")).unwrap();
    }
}

impl Process {
    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The processes in which a task of `sum` has opened, once there have been `count` openings.
    fn hosts(&self, task: usize, count: usize) -> Vec<u32> {
        let prefix = format!("sum {task} opens in process ");
        let hosts =
            || Vec::from_iter(self.log().lines().filter_map(|line| line.strip_prefix(&prefix)?.parse().ok()));
        until("the task opens", || hosts().len() >= count);
        hosts()
    }

    /// Its exit code and output.
    fn end(&mut self) -> (Option<i32>, String) {
        until("it exits", || self.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap().code(), fs::read_to_string(&self.out).unwrap())
    }

    fn assert_prints(&mut self, expected: &str) {
        assert_eq!(self.end(), (Some(0), expected.to_owned()), "{}", self.log());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The three executors of `sum` are on three workers. This finds a task that is not in the first.
fn remote_task(run: &Process) -> usize {
    [0, 2].into_iter().find(|&task| run.hosts(task, 1)[0] != run.child.id()).unwrap()
}

#[test]
fn three_workers_print_the_answer_once_and_leave_no_process() {
    let scene = Scene::new();
    scene.let_finish();
    let mut run = scene.start("run", "--workers 3");
    run.assert_prints(&totals());
    assert_eq!(run.log().matches("stopped false, rollbacks 0").count(), 1);
    let hosts = std::collections::BTreeSet::from([0, 2, 4].map(|task| run.hosts(task, 1)[0]));
    assert!(hosts.len() == 3 && hosts.into_iter().all(is_gone));
}

#[test]
fn a_killed_and_a_frozen_worker_are_replaced() {
    let scene = Scene::new();
    let mut run = scene.start("run", "--workers 3 --state-dir state --worker-timeout 2s");
    let task = remote_task(&run);
    for name in ["KILL", "STOP"] {
        scene.await_checkpoint();
        let victim = *run.hosts(task, 1).last().unwrap();
        signal(name, victim);
        until("it is replaced", || is_gone(victim) && run.hosts(task, 1).last() != Some(&victim));
    }
    scene.let_finish();
    run.assert_prints(&totals());
}

#[test]
fn a_killed_worker_fails_a_run_that_has_no_checkpoints() {
    let scene = Scene::new();
    let mut run = scene.start("run", "--workers 3");
    let task = remote_task(&run);
    until("tuples flow", || run.log().contains("numbers flow"));
    signal("KILL", run.hosts(task, 1)[0]);
    assert_eq!(run.end(), (Some(1), String::new()));
    assert_eq!(
        run.log().matches("was lost: its connection closed, and without a state directory").count(),
        1
    );
}

#[test]
fn copies_do_not_outlive_their_leader_and_a_signal_to_one_drains_all() {
    let scene = Scene::new();
    let mut run = scene.start("killed", "--workers 3 --state-dir state");
    let copy = run.hosts(remote_task(&run), 1)[0];
    scene.await_checkpoint();
    run.child.kill().unwrap();
    until("the copy exits", || is_gone(copy));

    let mut run = scene.start("stopped", "--workers 3 --state-dir state");
    scene.await_checkpoint();
    signal("TERM", run.hosts(remote_task(&run), 1)[0]);
    run.assert_prints("");
    assert!(run.log().contains("stopped true, rollbacks 0"), "{}", run.log());

    scene.let_finish();
    scene.start("finished", "--workers 2 --state-dir state").assert_prints(&totals());
}

#[test]
fn a_worker_of_another_build_is_refused() {
    let (scene, door) = (Scene::new(), listener());
    let peers = [door.local_addr().unwrap().to_string(), own_address(1)];
    let leader = storm_core::cluster::Cluster::worker(0, &peers, crate::support::secret()).listener(door);
    let leader = leader.start(crate::support::Sums::default().topology()).unwrap();
    let mut other = scene.start("other", &format!("--worker 1 --peers {}", peers.join(",")));
    assert_eq!(other.end().0, Some(1));
    assert!(other.log().contains("they are different builds of the program"), "{}", other.log());
    leader.handle().abort();
    assert!(leader.wait().is_err());
}

/// A loopback address that only this process's tests use, so its port is free.
fn own_address(number: u16) -> String {
    let [_, a, b, c] = std::process::id().to_be_bytes();
    format!("127.{}.{b}.{c}:{}", a + 100, 17_000 + number)
}

#[test]
fn a_frozen_leader_is_fenced_off_by_its_replacement() {
    let (scene, relay) = (Scene::new(), Relay::to(own_address(3).parse().unwrap()));
    let common =
        format!("--peers {},{} --state-dir state --worker-timeout 2s", relay.address, own_address(2));
    let leader = |name, at: &str| scene.start(name, &format!("--worker 0 --worker-listen {at} {common}"));
    let mut stale = leader("stale", &own_address(3));
    let mut follower = scene.start("follower", &format!("--worker 1 {common}"));
    scene.await_checkpoint();

    signal("STOP", stale.child.id());
    relay.point_at(own_address(4).parse().unwrap());
    let mut replacement = leader("replacement", &own_address(4));
    until("the replacement runs", || replacement.log().contains("opens in process"));
    scene.await_checkpoint();
    signal("CONT", stale.child.id());
    until("the stale leader is alone", || {
        stale.log().contains("waiting for worker 1") || stale.child.try_wait().unwrap().is_some()
    });

    scene.let_finish();
    replacement.assert_prints(&totals());
    follower.assert_prints("");
    assert_eq!(fs::read_to_string(&stale.out).unwrap(), "");
}
