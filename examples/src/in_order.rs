//! Puts lines from many tasks into the order of event time.

use storm_core::prelude::*;

/// Holds each `text` until the watermark passes its `time`. Lines of one time are sorted.
pub struct InOrder;

#[bolt(emits(Ordered { text: &str }), needs_event_time)]
impl InOrder {
    fn execute(
        &mut self,
        #[key] time: i64,
        text: String,
        #[state] lines: &mut Vec<String>,
        out: &mut Out<Self>,
    ) {
        lines.push(text);
        out.set_timer(TimerKind::Event, time.saturating_add(1));
    }

    fn timer(&mut self, #[state] lines: &mut Vec<String>, out: &mut Out<Self>) {
        lines.sort();
        lines.iter().for_each(|text| out.emit(Ordered { text }));
        out.remove_state();
    }
}

/// A line of output, and the event time that places it.
#[tuple]
pub struct Timed<'a> {
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    /// The line.
    pub text: &'a str,
}

/// A time in UTC, such as `2026-03-01T09:00:00Z`.
pub fn utc(millis: i64) -> String {
    match chrono::DateTime::from_timestamp_millis(millis) {
        Some(time) => time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true),
        None => format!("{millis} ms"),
    }
}
