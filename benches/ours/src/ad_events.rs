//! Views per campaign, in real event-time windows that close as the watermark passes.

use std::time::Duration;

use jobs::Tally;
use jobs::ad_events::{Input, WINDOW_MS};
use storm_core::prelude::*;
use storm_core::window::Window;

use crate::EXECUTORS;
use crate::sources::Lines;

struct Views(Input);

#[bolt(emits(View { campaign: u64, time: u64 }))]
impl Views {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        if let Some((campaign, time)) = self.0.view(text) {
            out.emit(View { campaign, time });
        }
    }
}

struct Report(Tally);

#[bolt]
impl Report {
    fn execute(&mut self, key: u64, start: i64, value: u64) {
        self.0.window(key, start as u64 / WINDOW_MS, value);
    }
}

topology! {
    pub fn windows<const ACKED: bool>(input: Input) {
        spout source = |task| Lines::<ACKED>::new(input.events, task), executors = EXECUTORS;
        bolt views = Views(input), event_time(time) = Duration::ZERO;
        bolt count = Window::tumbling(Duration::from_millis(WINDOW_MS)).count();
        bolt report = Report(Tally::default());

        source -> views: none;
        views { key: campaign } -> count: fields(key);
        count -> report: none;
    }
}
