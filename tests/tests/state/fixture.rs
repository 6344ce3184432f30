//! A snapshot in format 1, which every later version must resume from. Never regenerate it: a new
//! format gets a fixture of its own beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::json;
use storm_core::connectors::Collector;
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::common::*;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Size {
    Small,
    Large { over: u8 },
}

struct Label;

#[bolt(emits(Labelled { name: &str, sign: i32, size: Size, n: u64 }))]
impl Label {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        let size = if n < 50 { Size::Small } else { Size::Large { over: 49 } };
        let (name, sign) = if n.is_multiple_of(2) { ("even", 1) } else { ("a rather odd name", -1) };
        out.emit(Labelled { name, sign, size, n });
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Stats {
    count: u64,
    half: f64,
    by_remainder: BTreeMap<u64, u64>,
}

struct Tally;

#[bolt(emits(Line { line: &str }))]
impl Tally {
    fn execute(
        &mut self,
        #[key] _name: &str,
        #[key] _sign: i32,
        #[key] _size: Size,
        n: u64,
        #[state] stats: &mut Stats,
        out: &mut Out<Self>,
    ) {
        if stats.count == 0 {
            out.set_timer(TimerKind::Event, n as i64);
            out.set_timer(TimerKind::Expiry, i64::MAX);
        }
        stats.count += 1;
        stats.half += n as f64 / 2.0;
        *stats.by_remainder.entry(n % 4).or_default() += 1;
    }

    fn timer(&mut self, #[state] stats: &mut Stats, timer: Timer, out: &mut Out<Self>) {
        let Stats { count, half, by_remainder } = stats;
        out.emit(Line { line: &format!("from {}: {count} {half} {by_remainder:?}", timer.at) });
    }
}

topology! {
    fn fixture(end: u64, totals: Totals, lines: Collector<String>) {
        spout source = numbers(end);
        bolt sum = Sum, tasks = 3;
        bolt label = Label;
        bolt tally = Tally, tasks = 2;
        bolt totals_out = totals.sink();
        bolt lines_out = lines.sink();

        source -> sum: fields(key);
        source -> label: shuffle;
        label -> tally: fields(name, size);
        sum -> totals_out: global;
        tally -> lines_out: global;
    }
}

/// Left by a run to 60.
fn format_1() -> TempDir {
    copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/state/format-1"))
}

#[test]
fn format_1_resumes_to_the_right_totals() {
    let (directory, totals, lines) = (format_1(), Totals::new(), Collector::new());
    let summary = run_in(directory.path(), fixture(100, totals.clone(), lines.clone())).unwrap();
    assert_eq!(summary.component("source").unwrap().total.emitted, 40);
    assert_eq!(totals.take_sorted(), sums(0..100));
    let expected = [
        "from 0: 25 300 {0: 13, 2: 12}",
        "from 1: 25 312.5 {1: 13, 3: 12}",
        "from 50: 25 925 {0: 12, 2: 13}",
        "from 51: 25 937.5 {1: 12, 3: 13}",
    ];
    assert_eq!(lines.take_sorted(), expected);
}

#[test]
fn format_1_prints_as_json() {
    let snapshot = printed(format_1().path()).unwrap();
    assert_eq!(snapshot["topology"], "fixture");
    assert_eq!(snapshot["components"]["source"], json!({"saved_type": "u64", "saved": [60]}));
    let keys = |bolt: &str| snapshot["components"][bolt]["keys"].as_array().unwrap();
    assert_eq!(keys("sum").len(), 7);
    assert!(keys("sum").contains(&json!({"key": 6, "state": 244})));
    let odd = json!({
        "key": ["a rather odd name", -1, {"Large": {"over": 49}}],
        "state": {"count": 5, "half": 137.5, "by_remainder": {"1": 2, "3": 3}},
        "event_timer": 51,
        "expiry": i64::MAX,
    });
    assert!(keys("tally").contains(&odd), "{snapshot:#}");
}

/// Checksums stop damage before it reaches the parsers behind them, so this sets them right again.
#[test]
fn fuzz_state_under_valid_checksums_resumes_or_is_refused() {
    let (directory, mut refused, cases) = (format_1(), 0, storm_tests::fuzz_cases(150));
    let [manifest, state] = ["json", "state"].map(|extension| files(directory.path(), extension).remove(0));
    for seed in 0..cases {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut bytes = fs::read(&state).unwrap();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            bytes[at] = [rng.random(), bytes[at] ^ 1, 0xdd, 0][rng.random_range(0..4)];
        }
        let mut text: serde_json::Value = serde_json::from_slice(&fs::read(&manifest).unwrap()).unwrap();
        let components = text["snapshot"]["components"].as_object_mut().unwrap().values_mut();
        for task in components.flat_map(|component| component["tasks"].as_array_mut().unwrap()) {
            for extent in ["saved", "keyed"] {
                let [offset, len] =
                    ["offset", "len"].map(|name| task[extent][name].as_u64().unwrap() as usize);
                task[extent]["crc32"] = crc32fast::hash(&bytes[offset..][..len]).into();
            }
        }
        text["crc32"] = crc32fast::hash(text["snapshot"].to_string().as_bytes()).into();
        let changed = tempfile::tempdir().unwrap();
        fs::write(changed.path().join(manifest.file_name().unwrap()), text.to_string()).unwrap();
        fs::write(changed.path().join(state.file_name().unwrap()), bytes).unwrap();

        let _ = printed(changed.path());
        match run_in(changed.path(), fixture(60, Totals::new(), Collector::new())) {
            Ok(_) => {}
            Err(storm_core::Error::Failed(why)) if why.kind == FailureKind::Panic => {
                panic!("seed {seed}: {why}")
            }
            Err(error) if error.to_string().contains("checksum") => panic!("seed {seed}: {error}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > cases / 5 && refused < cases, "{refused} of {cases} refused");
}

#[test]
fn a_directory_without_a_snapshot_does_not_print() {
    let directory = tempfile::tempdir().unwrap();
    assert_refused(printed(directory.path()), &["it has no snapshot"]);
    assert_refused(printed(&directory.path().join("none")), &["none", "cannot list it"]);
}
