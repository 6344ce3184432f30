//! Topologies that would give a wrong total after a crash do not run.

use storm_core::prelude::*;

use crate::common::*;

struct OwnTotal(u64);

#[bolt]
impl OwnTotal {
    fn execute(&mut self, n: u64) {
        self.0 += n;
    }
}

struct Countdown(u64);

#[spout(emits(Number))]
impl Countdown {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        self.0 -= 1;
        out.emit(Number { key: 0, n: self.0 });
        if self.0 == 0 { Next::Done } else { Next::More }
    }
}

topology! {
    fn forgetful() {
        spout source = Countdown(3);
        bolt total = OwnTotal(0);

        source -> total: shuffle;
    }
}

#[test]
fn with_checkpoints_every_component_says_what_becomes_of_its_fields() {
    simulate(forgetful(), 0).unwrap();
    let (bolt, spout) = ("bolt `total` has fields of its own", "spout `source` would start again");
    assert_refused(
        simulate(checkpointed(forgetful()), 0),
        &[bolt, spout, "`save` and `restore`", "`stateless`"],
    );
    let half = checkpointed(forgetful()).configure("source", |node| node.stateless());
    assert_refused(simulate(half.clone(), 0), &[bolt]);
    simulate(half.configure("total", |node| node.stateless()), 0).unwrap();
}

struct Committing;

#[spout(emits(Number), stateless, commits)]
impl Committing {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

topology! {
    fn committing() {
        spout source = Committing;
        bolt sum = Sum;

        source -> sum: fields(key);
    }
}

#[test]
fn a_spout_that_retries_or_commits_feeds_state_only_with_checkpoints() {
    let retrying = summing(5, Totals::new()).configure("source", |node| node.retry(Retry::default()));
    for topology in [retrying, committing()] {
        assert_refused(
            simulate(topology.clone(), 0),
            &["`source` commits or retries", "state directory", "`approximate`"],
        );
        simulate(checkpointed(topology.clone()), 0).unwrap();
        simulate(topology.configure("sum", |node| node.approximate()), 0).unwrap();
    }
}
