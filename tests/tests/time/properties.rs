//! Random logs through random windows and joins, against the batch calculation.
//!
//! `TIME_SEEDS=500` tries more of them.

use rand::{RngExt, SeedableRng};
use storm_core::prelude::*;
use storm_core::testing::TestRun;
use storm_core::window::{Join, TopN, Window};

use crate::batch::{self, Pair};
use crate::common::*;

#[derive(Debug, Clone, Copy)]
struct Sizes {
    length: i64,
    slide: i64,
    gap: i64,
}

impl Sizes {
    fn random(dice: &mut Dice) -> Self {
        Self {
            length: dice.random_range(1..90),
            slide: dice.random_range(4..50),
            gap: dice.random_range(1..30),
        }
    }

    fn sliding(self) -> Window {
        Window::sliding(ms(self.length), ms(self.slide))
    }
}

topology! {
    fn windows(log: Log, live: bool, sizes: Sizes) {
        spout events = Reader::new(&log, live), executors = 2;
        bolt first = Pass, executors = 2;
        bolt second = Pass, executors = 2, tasks = 3;
        bolt counts = Window::tumbling(ms(sizes.slide)).count(), executors = 2, tasks = 3;
        bolt sums = sizes.sliding().sum(), executors = 2;
        bolt lists = sizes.sliding().collect();
        bolt sessions = Window::session(ms(sizes.gap)).collect(), executors = 2;
        bolt combiner = sizes.sliding().sum().combiner();
        bolt merger = sizes.sliding().sum().merger(), executors = 2;
        bolt chained = Window::session(ms(sizes.slide + 1)).sum(), executors = 2;
        bolt top = TopN::new(2).per_window(), executors = 2;

        events -> first: shuffle;
        first -> second: shuffle;
        second -> counts: fields(key);
        second -> sums: fields(key);
        second -> lists: global;
        second -> sessions: fields(key);
        second -> combiner: none;
        combiner -> merger: fields(key);
        sums -> chained: fields(key);
        counts -> top: fields(end);
    }
}

topology! {
    fn joins(left_log: Log, right_log: Log, live: bool, sizes: Sizes) {
        spout events = Reader::new(&left_log, live), executors = 2;
        spout others = Reader::new(&right_log, live), event_time(time) = ms(DISORDER);
        bolt first = Pass, executors = 2;
        bolt second = Pass, executors = 2;
        bolt inner = Join::between(ms(sizes.gap - 1), ms(sizes.slide - 4)), executors = 2, tasks = 3;
        bolt outer = Join::between(ms(sizes.gap - 1), ms(sizes.slide - 4)).or_unmatched(), executors = 2;
        bolt chained = Window::tumbling(ms(sizes.length)).sum(), executors = 2;

        events -> first: shuffle;
        first -> second: shuffle;
        second -> inner.left: fields(key);
        others -> inner.right: fields(key);
        second -> outer.left: fields(key);
        others -> outer.right: fields(key);
        outer { value: left } -> chained: fields(key);
    }
}

/// How one run goes.
#[derive(Clone, Copy)]
struct Way {
    /// The node that marks the time.
    mark: &'static str,
    crashes: usize,
    live: bool,
}

const AT_SPOUT: Way = Way { mark: "events", crashes: 0, live: false };
const MARKS: [&str; 3] = ["events", "first", "second"];

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TIME_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

impl Way {
    /// A live run never ends: its windows close because its partitions fall idle.
    fn run(self, topology: Topology, taps: &[&str], seed: u64) -> TestRun {
        let topology = topology.configure(self.mark, |node| node.event_time("default", "time", ms(DISORDER)));
        let mut run = tapped(topology, taps).seed(seed);
        if self.crashes > 0 {
            run = run.crashes(self.crashes);
            run.step(300 + seed as usize % 7 * 150);
            run.crash_and(|topology| topology.configure("chained", |node| node.tasks(5)));
        }
        if self.live {
            run.advance(ms(64_000));
        } else {
            run.finish().unwrap();
        }
        run
    }

    /// The events that a bolt did not report as late. Those that it did must have broken the bound,
    /// and where the order of a partition is known throughout, they must be all that did.
    fn on_time(self, log: &Log, run: &mut TestRun, stream: &str) -> Vec<Event> {
        let reported: Vec<(String, i64, Option<i64>)> = run.take(stream);
        let (mut late, mut events) = (batch::late(log), events(log));
        for (key, time, value) in reported {
            let is_it =
                |e: &Event| e.key == key && e.time == time && value.is_none_or(|value| value == e.value);
            let found = late.iter().position(is_it);
            let found =
                late.remove(found.unwrap_or_else(|| panic!("{stream}: {key} at {time} was not late")));
            events.retain(|event| *event != found);
        }
        assert!(late.is_empty() || self.mark != "events" || self.crashes > 0, "{stream} lacks {late:?}");
        events
    }

    fn check_windows(self, seed: u64) {
        let dice = &mut Dice::seed_from_u64(seed);
        let (log, sizes) = (random_log(dice, 40), Sizes::random(dice));
        let Sizes { length, slide, gap } = sizes;
        // Nothing subscribes to the late streams of `chained` and `top`, so one late result would fail the run.
        let taps = "counts counts.late sums sums.late lists lists.late sessions sessions.late merger merger.late chained top";
        let run =
            &mut self.run(windows(log.clone(), self.live, sizes), &Vec::from_iter(taps.split(' ')), seed);

        let counts = batch::reduce(
            batch::sliding(&self.on_time(&log, run, "counts.late"), slide, slide),
            batch::count,
        );
        assert_eq!(run.take_sorted::<Row<i64>>("counts"), counts);
        assert_eq!(run.take_sorted::<(i64, i64, i64, u64, String, i64)>("top"), batch::top(&counts, 2));

        let sums =
            batch::reduce(batch::sliding(&self.on_time(&log, run, "sums.late"), length, slide), batch::sum);
        assert_eq!(run.take_sorted::<Row<i64>>("sums"), sums);
        let chained = batch::reduce(batch::sessions(&batch::chained(&sums), slide + 1), batch::sum);
        assert_eq!(run.take_sorted::<Row<i64>>("chained"), chained);

        let merged = batch::sliding(&self.on_time(&log, run, "merger.late"), length, slide);
        assert_eq!(run.take_sorted::<Row<i64>>("merger"), batch::reduce(merged, batch::sum));
        let lists = batch::sliding(&self.on_time(&log, run, "lists.late"), length, slide);
        assert_eq!(batch::sorted(run.take("lists")), lists);
        let sessions = batch::sessions(&self.on_time(&log, run, "sessions.late"), gap);
        assert_eq!(batch::sorted(run.take("sessions")), sessions);
    }

    fn check_joins(self, seed: u64) {
        let dice = &mut Dice::seed_from_u64(seed);
        let sizes = Sizes::random(dice);
        let (left, mut right) = (random_log(dice, 30), random_log(dice, 30).to_vec());
        let shift = left[0][0].1.time - right[0][0].1.time;
        right.iter_mut().flatten().for_each(|(_, event)| event.time += shift);
        let right = Log::from(right);
        let taps = "inner inner.late_left inner.late_right outer outer.late_left outer.late_right chained";
        let topology = joins(left.clone(), right.clone(), self.live, sizes);
        let run = &mut self.run(topology, &Vec::from_iter(taps.split(' ')), seed);

        for join in ["inner", "outer"] {
            let left = self.on_time(&left, run, &format!("{join}.late_left"));
            let right = Self { mark: "events", ..self }.on_time(&right, run, &format!("{join}.late_right"));
            let mut pairs = batch::left_join(&left, &right, sizes.gap - 1, sizes.slide - 4);
            pairs.retain(|pair| join == "outer" || pair.5.is_some());
            assert_eq!(run.take_sorted::<Pair>(join), pairs);
            if join == "outer" {
                let events: Vec<_> = pairs.iter().map(|pair| event(&pair.0, pair.1, pair.3)).collect();
                let sums = batch::reduce(batch::sliding(&events, sizes.length, sizes.length), batch::sum);
                assert_eq!(run.take_sorted::<Row<i64>>("chained"), sums);
            }
        }
    }

    fn check(self, seed: u64) {
        self.check_windows(seed);
        self.check_joins(seed);
    }
}

#[test]
fn time_marked_at_the_spout() {
    seeds(10).for_each(|seed| AT_SPOUT.check(seed));
}

#[test]
fn time_marked_after_one_shuffle() {
    seeds(8).for_each(|seed| Way { mark: "first", ..AT_SPOUT }.check(seed));
}

#[test]
fn time_marked_after_two_shuffles() {
    seeds(8).for_each(|seed| Way { mark: "second", ..AT_SPOUT }.check(seed));
}

#[test]
fn across_crashes_and_a_rescale() {
    seeds(9).for_each(|seed| Way { mark: MARKS[seed as usize % 3], crashes: 5, live: false }.check(seed));
}

/// These are the logs of `time_marked_at_the_spout`, which are held to the same exact answer.
#[test]
fn a_live_run_equals_the_backfill() {
    seeds(2).for_each(|seed| Way { live: true, ..AT_SPOUT }.check(seed));
}

#[test]
fn a_live_run_marked_after_shuffles_closes_every_window() {
    seeds(1).for_each(|seed| Way { mark: "second", crashes: 0, live: true }.check(seed));
}

#[test]
fn windows_by_count_equal_slices_of_each_keys_values() {
    topology! {
        fn by_count(log: Log, length: u64, slide: u64) {
            spout events = Reader::new(&log, false);
            bolt lists = Window::sliding_tuples(length, slide).collect(), tasks = 2;
            bolt sums = Window::sliding_tuples(length, slide).sum();
            bolt counts = Window::sliding_tuples(length, slide).count();
            events -> lists: fields(key);
            events -> sums: fields(key);
            events -> counts: fields(key);
        }
    }
    for seed in seeds(25) {
        let dice = &mut Dice::seed_from_u64(seed);
        let log = Log::from([random_log(dice, 50)[0].clone()]);
        let (length, slide) = (dice.random_range(1..12), dice.random_range(1..7));
        let mut events = events(&log);
        events.sort_by_key(|event| event.key.clone());
        let mut lists = Vec::new();
        for events in events.chunk_by(|a, b| a.key == b.key) {
            for due in (slide..events.len() + slide).step_by(slide) {
                let (start, end) = (due.saturating_sub(length), due.min(events.len()));
                let values: Vec<_> = events.iter().take(end).skip(start).map(|event| event.value).collect();
                lists.extend((start < end).then(|| (events[0].key.clone(), start, end, values)));
            }
        }
        let topology = by_count(log, length as u64, slide as u64);
        let mut run = tapped(topology, &["lists", "sums", "counts"]).seed(seed).crashes(2);
        run.finish().unwrap();
        assert_eq!(run.take_sorted::<(String, usize, usize, Vec<i64>)>("lists"), lists);
        for (bolt, by) in [("sums", batch::sum as fn(&[i64]) -> i64), ("counts", batch::count)] {
            let expected: Vec<_> =
                lists.iter().map(|(key, a, b, values)| (key.clone(), *a, *b, by(values))).collect();
            assert_eq!(run.take_sorted::<(String, usize, usize, i64)>(bolt), expected);
        }
    }
}

#[test]
fn threads_give_the_same_answer() {
    use storm_core::connectors::Collector;

    topology! {
        fn threaded(log: Log, sums: Collector<Row<i64>>, late: Collector<(String, i64, i64)>) {
            spout events = Reader::new(&log, false), executors = 2, event_time(time) = ms(DISORDER);
            bolt combiner = Window::tumbling(ms(10)).sum().combiner();
            bolt merger = Window::tumbling(ms(10)).sum().merger(), executors = 2;
            bolt longer = Window::sliding(ms(100), ms(30)).sum(), executors = 2;
            bolt keep = sums.sink();
            bolt keep_late = late.sink();
            events -> combiner: none;
            combiner -> merger: fields(key);
            merger -> longer: fields(key);
            longer -> keep: global;
            merger.late -> keep_late: global;
        }
    }
    let (log, sums, late) =
        (random_log(&mut Dice::seed_from_u64(1), 1500), Collector::new(), Collector::new());
    threaded(log.clone(), sums.clone(), late.clone()).run().unwrap();
    let (expected_late, mut events) = (batch::late(&log), events(&log));
    events.retain(|event| expected_late.binary_search(event).is_err());
    assert_eq!(late.take().len(), expected_late.len());
    assert_eq!(sums.take_sorted(), batch::reduce(batch::sliding(&events, 100, 30), batch::sum));
}
