//! Keyed state, against a plain map.

use std::collections::HashMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use storm_core::Key;
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, TestRun};

use crate::parts::*;

#[tuple]
#[derive(Clone)]
struct Change<K: Key> {
    key: K,
    /// Zero removes the key.
    add: u64,
}

struct Sums<K>(std::marker::PhantomData<K>);

#[bolt(emits(Sum<K> { key: K, sum: u64, last: bool }))]
impl<K: Key> Sums<K> {
    fn execute(&mut self, #[key] key: K, add: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        *sum += add;
        if add == 0 {
            out.emit(Sum { key, sum: *sum, last: false });
            out.remove_state();
        }
    }

    fn finish(&mut self, mut states: States<'_, K, u64>, out: &mut Out<Self>) {
        let before = states.len();
        let mut removed = 0;
        states.retain(|_, sum| {
            removed += usize::from(sum.is_multiple_of(3));
            !sum.is_multiple_of(3)
        });
        assert_eq!(states.len(), before - removed);
        states.iter_mut().for_each(|(key, sum)| out.emit(Sum { key, sum: *sum, last: true }));
    }
}

topology! {
    fn sums<K>(changes: Vec<Change<K>>, sink: Collector<(K, u64, bool)>) where K: Key + Sync {
        spout changes = Iter::new(changes.clone());
        bolt sums = Sums::<K>(std::marker::PhantomData), executors = 2, tasks = 3;
        bolt sink = sink.sink();
        changes -> sums: fields(key);
        sums -> sink: shuffle;
    }
}

fn agrees_with_a_map<K: Key + Sync + Ord + std::fmt::Debug>(make: fn(u64) -> K) {
    for (seed, keys, changes) in [(0, 5, 500), (1, 60, 2000), (2, 2000, 12_000)] {
        let mut dice = Xoshiro256PlusPlus::seed_from_u64(seed);
        let changes: Vec<_> = (0..changes)
            .map(|_| Change { key: make(dice.random_range(0..keys)), add: dice.random_range(0..4) })
            .collect();
        let (mut model, mut expected) = (HashMap::new(), Vec::new());
        for Change { key, add } in changes.clone() {
            if add == 0 {
                expected.push((key.clone(), model.remove(&key).unwrap_or(0), false));
            } else {
                *model.entry(key).or_insert(0) += add;
            }
        }
        expected.extend(model.into_iter().filter(|(_, sum)| sum % 3 != 0).map(|(key, sum)| (key, sum, true)));
        expected.sort();

        let sink = Collector::new();
        let topology = sums(changes, sink.clone());
        if keys > 100 { topology.run() } else { TestRun::new(topology).seed(seed).finish() }.unwrap();
        assert_eq!(sink.take_sorted(), expected);
    }
}

#[test]
fn number_keys() {
    agrees_with_a_map(|n| n << 40);
    agrees_with_a_map(|n| 3 - n as i16);
}

#[test]
fn text_keys_of_every_length() {
    agrees_with_a_map(|n| format!("{}{}", "é".repeat(n as usize % 20), "x".repeat(n as usize / 20)));
}

#[test]
fn byte_keys_that_differ_only_in_trailing_zeros() {
    agrees_with_a_map(|n| [vec![(n / 30) as u8; usize::from(n >= 30)], vec![0; n as usize % 30]].concat());
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Account {
    Nobody,
    User(u64, String),
}

#[test]
fn serde_keys() {
    agrees_with_a_map(|n| {
        if n == 0 { Account::Nobody } else { Account::User(n / 3, "u".repeat(n as usize % 3)) }
    });
}

#[tuple]
struct Visit {
    site: &str,
    user: i32,
    page: &str,
}

struct Visits;

#[bolt(emits(Visited { site: &str, page: &str, user: i32, count: u64 }))]
impl Visits {
    fn execute(
        &mut self,
        #[key] _site: &str,
        #[key] _page: &str,
        #[key] _user: i32,
        #[state] count: &mut u64,
    ) {
        *count += 1;
    }

    fn tick(
        &mut self,
        #[key] site: &str,
        #[key] page: &str,
        #[key] user: i32,
        #[state] count: &mut u64,
        out: &mut Out<Self>,
    ) {
        out.emit(Visited { site, page, user, count: *count });
        *count -= 1;
        if *count == 0 {
            out.remove_state();
        }
    }
}

#[test]
fn the_fields_of_a_key_do_not_run_into_each_other() {
    let long = "p".repeat(100_000);
    let keys =
        [("", "", 0), ("", "abc", 0), ("a", "bc", -1), ("ab", "c", -1), ("ab", "c", 1), ("z", &*long, 2)];
    let mut bolt = BoltTest::new(|| Visits);
    for (site, page, user) in keys.into_iter().chain(keys.into_iter().step_by(2)) {
        bolt.feed(Visit { site, user, page });
    }
    let row = |at: usize, count: u64| (keys[at].0.to_owned(), keys[at].1.to_owned(), keys[at].2, count);
    for expected in [
        vec![row(0, 2), row(1, 1), row(2, 2), row(3, 1), row(4, 2), row(5, 1)],
        vec![row(0, 1), row(2, 1), row(4, 1)],
        vec![],
    ] {
        bolt.advance(SECOND);
        assert_eq!(bolt.take_sorted::<(String, String, i32, u64)>(), expected);
    }
}

struct Keyless;

#[bolt]
impl Keyless {
    fn execute(&mut self, _n: u64, out: &mut Out<Self>) {
        out.remove_state();
    }
}

#[test]
fn removing_state_without_a_key_stops_the_run() {
    let mut bolt = BoltTest::new(|| Keyless);
    bolt.feed(Number { n: 0 });
    assert_says(bolt.finish().unwrap_err(), &["only a handler that takes `#[state]`"]);
}
