//! Groupings, kinds of field, tracking, timers and async handlers.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use storm_core::connectors::{Channel, Iter};
use storm_core::prelude::*;

use super::{Case, End, Event, events, run, timed};

/// A spout, and `End` on two executors behind this grouping.
macro_rules! grouped {
    ($copies:literal, $($grouping:tt)*) => {
        |count| {
            topology! {
                fn flow(count: u64) {
                    spout source = Iter::new(events(count));
                    bolt end = End, executors = 2;
                    source -> end: $($grouping)*;
                }
            }
            run(flow(count), $copies * count)
        }
    };
}

/// A spout with these options, this bolt on two executors, and `End`.
macro_rules! through {
    ($bolt:expr, $($stream:ident).+ $(, $($options:tt)*)?) => {
        |count| {
            topology! {
                fn flow(count: u64) {
                    spout source = Iter::new(events(count)) $(, $($options)*)?;
                    bolt middle = $bolt, executors = 2;
                    bolt end = End;
                    source -> middle: fields(key);
                    $($stream).+ -> end: global;
                }
            }
            run(flow(count), count)
        }
    };
}

struct Pass;

#[bolt(emits(Event))]
impl Pass {
    fn execute(&mut self, #[whole] event: Event, out: &mut Out<Self>) {
        out.emit(event);
    }
}

struct Hold;

#[bolt(emits(Event))]
impl Hold {
    fn execute(&mut self, #[whole] event: Event, input: Held, out: &mut Out<Self>) {
        out.emit(event);
        input.ack();
    }
}

struct Refuse;

#[bolt]
impl Refuse {
    fn execute(&mut self, _value: u64) -> Result<(), &'static str> {
        Err("refused")
    }
}

struct Expire;

#[bolt(emits(Event))]
impl Expire {
    fn execute(&mut self, #[key] key: u64, value: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        *sum += value;
        out.expire_after(Duration::from_secs(3600));
        out.emit(Event { key, value: *sum });
    }
}

struct Await;

#[bolt(emits(Event))]
impl Await {
    async fn execute(&self, #[key] key: u64, value: u64, out: &mut Out<Self>) {
        storm_core::tokio::task::yield_now().await;
        out.emit(Event { key, value });
    }
}

struct Aim(std::ops::Range<usize>);

#[bolt(emits(direct aimed = Event))]
impl Aim {
    fn prepare(&mut self, task: &Context) {
        self.0 = task.tasks("end").unwrap();
    }

    fn execute(&mut self, #[whole] event: Event, out: &mut Out<Self>) {
        out.emit_direct(self.0.start + event.key as usize % self.0.len(), event);
    }
}

struct AddList;

#[bolt]
impl AddList {
    fn execute(&mut self, value: &Vec<u64>) {
        std::hint::black_box(value.iter().sum::<u64>());
    }
}

topology! {
    fn fused(count: u64) {
        spout source = Iter::new(events(count));
        bolt end = End;
        source -> end: none;
    }
}

topology! {
    fn direct(count: u64) {
        spout source = Iter::new(events(count));
        bolt aim = Aim(0..0);
        bolt end = End, executors = 2;
        source -> aim: none;
        aim.aimed -> end: direct;
    }
}

topology! {
    fn lists(count: u64) {
        spout source = Iter::values((0..count).map(|value| vec![value; 4]));
        bolt end = AddList;
        source -> end: shuffle;
    }
}

topology! {
    fn received(receiver: Once<Receiver<Event>>) {
        spout source = Channel::new(receiver.take()?);
        bolt end = End;
        source -> end: shuffle;
    }
}

fn channel(count: u64) -> Duration {
    let (sender, receiver) = mpsc::sync_channel(1024);
    timed(|| {
        let running = received(Once::new(receiver)).start().unwrap();
        events(count).for_each(move |event| sender.send(event).unwrap());
        assert_eq!(running.wait().unwrap()["end"].executed, count);
    })
}

const M: u64 = 1_000_000;

pub const CASES: &[Case] = &[
    ("`shuffle`", M, grouped!(1, shuffle)),
    ("`local_or_shuffle`", M, grouped!(1, local_or_shuffle)),
    ("`fields`", M, grouped!(1, fields(key))),
    ("`partial_key`", M, grouped!(1, partial_key(key))),
    ("`all`", M, grouped!(2, all)),
    ("`global`", M, grouped!(1, global)),
    ("`custom`", M, grouped!(1, custom(|event, tasks| event.key as usize % tasks))),
    ("`direct`", M, |count| run(direct(count), count)),
    ("`none`", M, |count| run(fused(count), count)),
    ("A serde field, of four numbers", M, |count| run(lists(count), count)),
    ("`Channel`", M, channel),
    ("A bolt that passes tuples on", M, through!(Pass, middle)),
    ("The same under `retry`", M, through!(Pass, middle, retry = Retry::default())),
    ("The same, holding each input", M, through!(Hold, middle, retry = Retry::default())),
    ("Every input failing to `failures`", M / 10, through!(Refuse, middle.failures)),
    ("`#[state]` with an expiry", M, through!(Expire, middle)),
    ("An async handler that yields once", M / 10, through!(Await, middle)),
];
