//! The watermark frees keys and all that they hold, as a snapshot on disk shows.

use serde_json::{Value, json};
use storm_core::prelude::*;
use storm_core::window::{Join, TopN, Window};

use crate::common::*;

const LAST: i64 = 5000;

/// Stops the run once the watermark has come through every bolt.
struct StopAtLast;

#[bolt(needs_event_time)]
impl StopAtLast {
    fn execute(&mut self, #[key] _time: i64, #[state] _seen: &mut bool, out: &mut Out<Self>) {
        out.set_timer(TimerKind::Event, LAST);
    }

    fn timer(&mut self, #[state] _seen: &mut bool, out: &mut Out<Self>) {
        out.request_stop();
    }
}

struct Ignore;

#[bolt]
impl Ignore {
    fn execute(&mut self) {}
}

topology! {
    fn all(log: Log) {
        spout events = Reader::new(&log, true), event_time(time) = ms(0);
        bolt sliding = Window::sliding(ms(30), ms(20)).collect();
        bolt hopping = Window::sliding(ms(5), ms(20)).count();
        bolt sessions = Window::session(ms(7)).sum();
        bolt top = TopN::new(2).per_window();
        bolt join = Join::within(ms(50)).or_unmatched();
        bolt stop = StopAtLast;
        bolt ignore = Ignore;

        events -> sliding: fields(key);
        events -> hopping: fields(key);
        events -> sessions: fields(key);
        events -> join.left: fields(key);
        events -> join.right: fields(key);
        sessions -> top: global;
        sliding -> stop: global;
        hopping -> stop: global;
        top -> stop: global;
        join -> stop: global;
        sliding.late -> ignore: global;
        hopping.late -> ignore: global;
        sessions.late -> ignore: global;
        join.late_left -> ignore: global;
        join.late_right -> ignore: global;
    }
}

#[test]
fn only_keys_with_something_open_have_state() {
    let events = (0..300).map(|time| event(&format!("k{}", time % 70), time, time));
    let events = events.chain([event("late", 0, 0), event("last", LAST, 0)]);
    let directory = tempfile::tempdir().unwrap();
    all(Log::from([events.map(|event| (0, event)).collect()])).state_dir(directory.path()).run().unwrap();

    let mut printed = Vec::new();
    storm_core::print_snapshot(directory.path(), &mut printed).unwrap();
    let snapshot: Value = serde_json::from_slice(&printed).unwrap();
    for (bolt, expected) in [("sliding", 1), ("sessions", 1), ("join", 1), ("hopping", 0), ("top", 0)] {
        let keys = snapshot["components"][bolt]["keys"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(keys.iter().map(|key| key["key"].clone())),
            vec![json!("last"); expected],
            "{bolt}"
        );
    }
}
