//! The second deploy: a changed program meets the state of the one before.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::marker::PhantomData;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use storm_core::connectors::Collector;
use storm_core::prelude::*;
use storm_core::{Error, Key, State};
use tempfile::TempDir;

use crate::common::*;

/// After `summing` has read 60 numbers.
fn first_deploy() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    run_in(directory.path(), summing(60, Totals::new())).unwrap();
    directory
}

/// Runs what `build` makes to 80 and then to 100, and returns the totals of the second run.
fn deploy_twice(directory: &Path, build: impl Fn(u64, Totals) -> Topology) -> Vec<(u64, u64)> {
    let totals = Totals::new();
    run_in(directory, build(80, Totals::new()).named("summing")).unwrap();
    run_in(directory, build(100, totals.clone()).named("summing")).unwrap();
    totals.take_sorted()
}

fn deploy(directory: &TempDir, topology: Topology) -> Result<(), Error> {
    run_in(directory.path(), topology.named("summing")).map(drop)
}

#[derive(Default, Serialize, Deserialize)]
struct Cents(u64);

struct SumCents;

#[bolt(emits(Total))]
impl SumCents {
    fn execute(&mut self, #[key] _key: u64, n: u64, #[state] cents: &mut Cents) {
        cents.0 += 100 * n;
    }

    fn finish(&mut self, #[key] key: u64, #[state] cents: &mut Cents, out: &mut Out<Self>) {
        out.emit(Total { key, sum: cents.0 / 100 });
    }
}

topology! {
    fn in_cents(end: u64, totals: Totals) {
        spout source = numbers(end);
        bolt sum = SumCents;
        bolt sink = totals.sink();

        source -> sum: fields(key);
        sum -> sink: global;
    }
}

#[test]
fn a_changed_state_type_is_refused_until_it_is_migrated() {
    let directory = first_deploy();
    let refusal =
        ["was `u64`, and now is `Cents`", r#".upgrade(Upgrade::to(1).migrate("sum", |old: u64| ..))"#];
    assert_refused(deploy(&directory, in_cents(80, Totals::new())), &refusal);
    let build = |end, totals| {
        in_cents(end, totals).upgrade(Upgrade::to(1).migrate("sum", |old: u64| Cents(100 * old)))
    };
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
    assert_eq!(deploy_twice(tempfile::tempdir().unwrap().path(), build), sums(0..100));
}

#[test]
fn upgrades_that_a_directory_has_missed_are_applied_in_order() {
    let build = |end, totals| {
        in_cents(end, totals)
            .upgrade(Upgrade::to(1).migrate("sum", |old: u64| 10 * old))
            .upgrade(Upgrade::to(5).migrate("sum", |old: u64| Cents(10 * old)))
    };
    let directory = first_deploy();
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
    assert_refused(deploy(&directory, in_cents(100, Totals::new())), &["at version 5", "Upgrade::to(5)"]);
    assert_refused(build(0, Totals::new()).upgrade(Upgrade::to(5)).run(), &["higher number than 5"]);
}

#[test]
fn a_wrong_upgrade_is_refused_and_changes_nothing() {
    let directory = first_deploy();
    for (upgrade, refusal) in [
        (Upgrade::to(1).migrate("sum", |old: String| old.len()), "does not read as `String`"),
        (Upgrade::to(1).migrate("sum", |old: f64| old as u64), "would be read as something else"),
        (Upgrade::to(1).migrate("sum", |_: u64| -> u64 { panic!("oops") }), "panicked: oops"),
        (Upgrade::to(1).migrate("sum", |old: u64| old as u32), "was `u32`, and now is `u64`"),
        (Upgrade::to(1).migrate("source", |old: u64| old), "`migrate_saved`"),
        (Upgrade::to(1).migrate_saved("sum", |old: u64| old), "`migrate` converts"),
        (Upgrade::to(1).drop_state("smu"), "no such component; the checkpoint has `sink`, `source`, `sum`"),
        (Upgrade::to(1).rename("smu", "sum"), "no such component"),
        (Upgrade::to(1).rename("source", "sum"), "`sum` has state of its own"),
        (Upgrade::to(1).migrate_key("sum", 0, |key: u64| key / 2), "two of its keys would become one"),
        (Upgrade::to(1).migrate_key("sum", 0, |key: u32| key), "is `key: u64`, not a `u32`"),
        (Upgrade::to(1).migrate_key("sum", 1, |key: u64| key), "no key field at position 1"),
    ] {
        assert_refused(deploy(&directory, summing(80, Totals::new()).upgrade(upgrade)), &[refusal]);
    }
    assert_eq!(deploy_twice(directory.path(), summing), sums(0..100));
}

topology! {
    fn renamed(end: u64, totals: Totals) {
        spout reader = numbers(end);
        bolt total = Sum, tasks = 3;
        bolt show = totals.sink();

        reader -> total: fields(key);
        total -> show: global;
    }
}

#[test]
fn renamed_components_keep_their_state() {
    let directory = first_deploy();
    let refusal = [r#"rename("sum", NEW_NAME)"#, r#"rename("source", NEW_NAME)"#, r#"drop_state("sum")"#];
    assert_refused(deploy(&directory, renamed(80, Totals::new())), &refusal);
    let build = |end, totals| {
        renamed(end, totals).upgrade(Upgrade::to(1).rename("sum", "total").rename("source", "reader"))
    };
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
}

#[test]
fn state_is_dropped_once_and_the_rest_is_kept() {
    let build = |end, totals| summing(end, totals).upgrade(Upgrade::to(1).drop_state("sum"));
    assert_eq!(deploy_twice(first_deploy().path(), build), sums(60..100));
}

topology! {
    fn extended(end: u64, totals: Totals, since: Totals, published: Published) {
        spout source = numbers(end);
        spout extra = numbers(10);
        bolt sum = Sum;
        bolt sum_since = Sum;
        bolt sink = totals.sink();
        bolt sink_since = since.sink();
        bolt publisher = publish(&published);

        source -> sum: fields(key);
        extra -> sum: fields(key);
        source -> sum_since: fields(key);
        sum -> sink: global;
        sum -> publisher: global;
        sum_since -> sink_since: global;
    }
}

#[test]
fn a_new_bolt_starts_empty_and_a_new_spout_from_its_beginning() {
    let (directory, since) = (first_deploy(), Totals::new());
    let totals = deploy_twice(directory.path(), |end, totals| {
        extended(end, totals, if end == 100 { since.clone() } else { Totals::new() }, Published::default())
    });
    assert_eq!(totals, sums((0..100).chain(0..10)));
    assert_eq!(since.take_sorted(), sums(60..100));

    let removed = || summing(100, Totals::new());
    assert_refused(deploy(&directory, removed()), &["`extra`", "`sum_since`", "`publisher`", "drop_state"]);
    let upgrade = Upgrade::to(1).drop_state("extra").drop_state("sum_since").drop_state("publisher");
    deploy(&directory, removed().upgrade(upgrade)).unwrap();
}

#[test]
fn a_sink_that_is_added_to_a_finished_job_gets_its_totals_once() {
    for (seed, steps) in (0..60).map(|seed| (seed, 2 * seed)) {
        let (each, old, new) = <(Published, Published, Published)>::default();
        let first = checkpointed(publishing(20, each.clone(), old.clone()));
        let mut simulation = storm_core::Simulation::new(first, seed).unwrap();
        finish(&mut simulation).unwrap();
        let second = || {
            let topology = checkpointed(publishing(20, each.clone(), new.clone()));
            topology.upgrade(Upgrade::to(1).drop_state("totals_out"))
        };
        simulation.crash(second()).unwrap();
        (0..steps).for_each(|_| step(&mut simulation));
        for _ in 0..2 {
            simulation.crash(second()).unwrap();
            finish(&mut simulation).unwrap();
        }
        assert_eq!((rows(&new), rows(&each).len()), (sums(0..20), 20), "seed {seed}");
    }
}

struct Forgetful;

#[spout(emits(Number), stateless)]
impl Forgetful {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

topology! {
    fn forgetful() {
        spout source = Forgetful;
        bolt sum = Sum;

        source -> sum: fields(key);
    }
}

#[test]
fn a_spout_that_gains_or_loses_its_position_is_refused() {
    assert_refused(deploy(&first_deploy(), forgetful()), &["was `u64`, and now it has none", "drop_state"]);
    let directory = tempfile::tempdir().unwrap();
    deploy(&directory, forgetful()).unwrap();
    let refusal = ["saved no position then", r#"drop_state("source")"#];
    assert_refused(deploy(&directory, summing(80, Totals::new())), &refusal);
    let build = |end, totals| summing(end, totals).upgrade(Upgrade::to(1).drop_state("source"));
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
}

/// Keeps one given key and value, as `#[state]` and as saved state.
struct Keep<K, S, O>(fn() -> S, O, PhantomData<K>);

#[bolt]
impl<K: Key, S: State, O: State> Keep<K, S, O> {
    fn execute(&mut self, #[key] _value: K, #[state] state: &mut S) {
        *state = self.0();
    }

    fn save(&mut self) -> O {
        std::mem::take(&mut self.1)
    }

    fn restore(&mut self, saved: Saved<O>) {
        self.1 = saved.mine().next().unwrap_or_default();
    }
}

topology! {
    fn keep<K: Key + Sync, S: State, O: State>(key: K, state: fn() -> S, saved: fn() -> O) {
        spout source = storm_core::connectors::Iter::values([key.clone()]);
        bolt keep = Keep::<K, S, O>(state, saved(), PhantomData);

        source -> keep: global;
    }
}

/// Declares a struct `Stats` in a module of its own, so that only its fields differ from the others'.
macro_rules! stats {
    ($($module:ident { $($fields:tt)* })*) => {$(
        mod $module {
            #[allow(unused_imports)]
            use super::*;

            #[derive(Default, Serialize, Deserialize)]
            pub struct Stats { $($fields)* }
        }
    )*};
}

stats! {
    stored { pub count: u64, pub mean: f64, pub seen: Vec<u32> }
    removed { count: u64, mean: f64 }
    renamed_field { total: Option<u64>, mean: f64, seen: Vec<u32> }
    to_text { count: String, mean: f64, seen: Vec<u32> }
    to_float { count: f64, mean: f64, seen: Vec<u32> }
    narrowed { count: u8, mean: f64, seen: Vec<u32> }
    rounded { count: u64, mean: f32, seen: Vec<u32> }
    to_set { count: u64, mean: f64, seen: BTreeSet<u32> }
    flattened { #[serde(flatten)] inner: removed::Stats }
    required { count: u64, mean: f64, seen: Vec<u32>, max: u64 }
    grown { seen: Vec<u64>, mean: f64, count: u64, #[serde(default)] max: u64, min: Option<u64> }
}

fn stored() -> stored::Stats {
    stored::Stats { count: 300, mean: 0.1, seen: vec![1, 1, 2] }
}

#[test]
fn a_type_of_the_same_name_never_misreads() {
    fn check<S: State>(directory: &TempDir, refusal: &str) {
        assert_refused(deploy(directory, keep(1, S::default, stored)), &[refusal, r#"migrate("keep""#]);
        assert_refused(deploy(directory, keep(1, stored, S::default)), &[refusal, "migrate_saved"]);
    }
    let directory = tempfile::tempdir().unwrap();
    deploy(&directory, keep(1, stored, stored)).unwrap();
    check::<removed::Stats>(&directory, "field `seen` would be dropped");
    check::<renamed_field::Stats>(&directory, "field `count` would be dropped");
    check::<to_text::Stats>(&directory, "expected a string");
    check::<to_float::Stats>(&directory, "field `count` would be read as something else");
    check::<narrowed::Stats>(&directory, "expected u8");
    check::<rounded::Stats>(&directory, "field `mean` would be read as something else");
    check::<to_set::Stats>(&directory, "field `seen` would be read as something else");
    check::<flattened::Stats>(&directory, "field `seen` would be dropped");
    check::<required::Stats>(&directory, "missing field `max`");

    deploy(&directory, keep(1, grown::Stats::default, grown::Stats::default)).unwrap();
    let grown = json!({"count": 300, "mean": 0.1, "seen": [1, 1, 2], "max": 0, "min": null});
    let state = &printed(directory.path()).unwrap()["components"]["keep"];
    assert_eq!((&state["keys"][0]["state"], &state["saved"][0]), (&grown, &grown));
}

#[test]
fn a_type_of_the_same_name_is_migrated_once() {
    let directory = tempfile::tempdir().unwrap();
    deploy(&directory, keep(1, stored, stored)).unwrap();
    let doubled = |old: stored::Stats| stored::Stats { count: 2 * old.count, ..old };
    for _ in 0..2 {
        let upgrade =
            Upgrade::to(1).migrate("keep", doubled).migrate_saved("keep", |old: stored::Stats| old.seen);
        deploy(&directory, keep(1, stored, Vec::<u32>::new).upgrade(upgrade)).unwrap();
        let state = &printed(directory.path()).unwrap()["components"]["keep"];
        assert_eq!(
            (&state["keys"][0]["state"]["count"], &state["saved"][0]),
            (&json!(600), &json!([1, 1, 2]))
        );
    }
}

#[test]
fn unordered_and_untyped_state_reads_back() {
    type Mixed = (HashMap<(u8, String), HashSet<Option<String>>>, serde_json::Value, f64);
    fn mixed() -> Mixed {
        let set = || (0..30).map(|n| Some(n.to_string())).chain([None]).collect();
        ((0..30).map(|n| ((n, "x".to_owned()), set())).collect(), json!({"a": [1, -2.5, null]}), f64::NAN)
    }
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        deploy(&directory, keep(1, mixed, mixed)).unwrap();
    }
    let saved = &printed(directory.path()).unwrap()["components"]["keep"]["saved"][0];
    assert_eq!((saved[0][r#"[3,"x"]"#].as_array().unwrap().len(), &saved[2]), (31, &json!("NaN")));
}

#[test]
fn a_key_type_of_the_same_name_never_splits_a_key() {
    mod before {
        #[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub struct Id {
            pub user: u64,
        }
    }
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Id {
        user: u64,
        shop: Option<u64>,
    }
    let directory = tempfile::tempdir().unwrap();
    deploy(&directory, keep(before::Id { user: 1 }, || 5, || ())).unwrap();
    let after = || keep(Id { user: 1, shop: None }, || 0, || ());
    assert_refused(deploy(&directory, after()), &["key `value: Id` has changed", r#"migrate_key("keep", 0"#]);
    let upgrade = Upgrade::to(1).migrate_key("keep", 0, |old: before::Id| Id { user: old.user, shop: None });
    deploy(&directory, after().upgrade(upgrade)).unwrap();
    let keys = &printed(directory.path()).unwrap()["components"]["keep"]["keys"];
    assert_eq!(keys, &json!([{"key": {"user": 1, "shop": null}, "state": 5}]));
}

struct Spell;

#[bolt(emits(Spelt { name: &str, n: u64 }))]
impl Spell {
    fn execute(&mut self, key: u64, n: u64, out: &mut Out<Self>) {
        out.emit(Spelt { name: &key.to_string(), n });
    }
}

struct SumByName;

#[bolt(emits(Total))]
impl SumByName {
    fn execute(&mut self, #[key] _name: &str, n: u64, #[state] sum: &mut u64) {
        *sum += n;
    }

    fn finish(&mut self, #[key] name: &str, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { key: name.parse().unwrap(), sum: *sum });
    }
}

topology! {
    fn by_name(end: u64, totals: Totals) {
        spout source = numbers(end);
        bolt spell = Spell;
        bolt sum = SumByName, tasks = 5;
        bolt sink = totals.sink();

        source -> spell: shuffle;
        spell -> sum: fields(name);
        sum -> sink: global;
    }
}

#[test]
fn migrated_keys_go_to_the_tasks_that_their_input_does() {
    let directory = first_deploy();
    let refusal =
        ["its key was `key: u64`, and now is `name: String`", r#"migrate_key("sum", 0, |old: u64| ..)"#];
    assert_refused(deploy(&directory, by_name(80, Totals::new())), &refusal);
    let build = |end, totals| {
        by_name(end, totals).upgrade(Upgrade::to(1).migrate_key("sum", 0, |key: u64| key.to_string()))
    };
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
}

struct CountByNumber;

#[bolt]
impl CountByNumber {
    fn execute(&mut self, #[key] _n: u64, #[state] count: &mut u64) {
        *count += 1;
    }
}

topology! {
    fn by_number() {
        spout source = numbers(0);
        bolt sum = CountByNumber;

        source -> sum: fields(n);
    }
}

#[test]
fn another_key_of_the_same_type_is_refused() {
    assert_refused(deploy(&first_deploy(), by_number()), &["its key was `key: u64`, and now is `n: u64`"]);
}

#[derive(Default)]
struct OwnMap(HashMap<u64, u64>);

#[bolt(emits(Total))]
impl OwnMap {
    fn execute(&mut self, #[key] key: u64, n: u64) {
        *self.0.entry(key).or_default() += n;
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        self.0.iter().for_each(|(&key, &sum)| out.emit(Total { key, sum }));
    }

    fn save(&mut self) -> HashMap<u64, u64> {
        self.0.clone()
    }

    fn restore(&mut self, saved: Saved<HashMap<u64, u64>>) {
        self.0.extend(saved.mine().flatten());
    }
}

topology! {
    fn own_map(end: u64, totals: Collector<(u64, u64)>) {
        spout source = numbers(end);
        bolt sum = OwnMap::default(), tasks = 3;
        bolt sink = totals.sink();

        source -> sum: fields(key);
        sum -> sink: global;
    }
}

#[test]
fn a_bolt_that_saves_its_own_keys_can_change_executors_but_not_tasks() {
    let directory = tempfile::tempdir().unwrap();
    deploy(&directory, own_map(60, Totals::new())).unwrap();
    let rescaled = own_map(80, Totals::new()).configure("sum", |node| node.tasks(4));
    assert_refused(deploy(&directory, rescaled), &["saves its keys itself", "`tasks = 3`"]);
    let build = |end, totals| own_map(end, totals).configure("sum", |node| node.executors(3));
    assert_eq!(deploy_twice(directory.path(), build), sums(0..100));
}
