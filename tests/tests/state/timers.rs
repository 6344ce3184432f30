//! Timers and expiry per key.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use storm_core::Simulation;
use storm_core::prelude::*;

use crate::common::*;

/// What to do to a key: `c`lock timer, `e`vent timer, e`x`piry, `u`nset the clock timer, `r`emove, or just count.
type Order = (i64, u64, char, i64);

/// Emits each order at its time, and ends a second in.
struct Script(Vec<Order>, usize);

#[spout(emits(Do { time: i64, key: u64, action: char, at: i64 }))]
impl Script {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let (time, key, action, at) = self.0.get(self.1).copied().unwrap_or((1000, 0, ' ', 0));
        if out.now() < time {
            out.wake_after((time - out.now()) as u32 * MS);
            return Next::Idle;
        } else if self.1 == self.0.len() {
            return Next::Done;
        }
        self.1 += 1;
        out.emit(Do { time, key, action, at });
        Next::More
    }

    fn save(&mut self) -> usize {
        self.1
    }

    fn restore(&mut self, saved: Saved<usize>) {
        self.1 = saved.mine().sum();
    }
}

/// The clock, key, count and what fired: a timer's kind, or `None` for `finish`.
type Fired = (i64, u64, u64, Option<TimerKind>);

struct Obey(Log<Fired>);

#[bolt(stateless)]
impl Obey {
    fn execute(
        &mut self,
        #[key] _key: u64,
        action: char,
        at: i64,
        #[state] count: &mut u64,
        out: &mut Out<Self>,
    ) {
        *count += 1;
        match action {
            'c' => out.set_timer(TimerKind::Clock, at),
            'e' => out.set_timer(TimerKind::Event, at),
            'x' => out.expire_after(at as u32 * MS),
            'u' => out.cancel_timer(TimerKind::Clock),
            'r' => out.remove_state(),
            _ => {}
        }
    }

    fn timer(&mut self, #[key] key: u64, #[state] count: &mut u64, timer: Timer, out: &mut Out<Self>) {
        self.0.push((out.now(), key, *count, Some(timer.kind)));
    }

    fn finish(&mut self, #[key] key: u64, #[state] count: &mut u64, out: &mut Out<Self>) {
        self.0.push((out.now(), key, *count, None));
    }
}

topology! {
    fn scripted(orders: Vec<Order>, fired: Log<Fired>) {
        spout script = Script(orders.clone(), 0), event_time(time) = Duration::ZERO;
        bolt obey = Obey(fired.clone()), tasks = 2;

        script -> obey: fields(key);
    }
}

fn in_order(fired: &Log<Fired>) -> Vec<Fired> {
    let mut fired = fired.get();
    fired.sort_by_key(|&(now, key, ..)| (now, key));
    fired
}

fn run(orders: &[Order], seed: u64) -> Vec<Fired> {
    let fired = Log::default();
    simulate(scripted(orders.to_vec(), fired.clone()), seed).unwrap();
    in_order(&fired)
}

const CLOCK: Option<TimerKind> = Some(TimerKind::Clock);
const EXPIRY: Option<TimerKind> = Some(TimerKind::Expiry);

#[test]
fn expiry_removes_a_key_unless_it_is_put_off() {
    let orders = [(0, 1, 'x', 50), (0, 2, 'x', 50), (40, 2, 'x', 50), (60, 1, ' ', 0)];
    assert_eq!(run(&orders, 0), [(50, 1, 1, EXPIRY), (90, 2, 2, EXPIRY), (1000, 1, 1, None)]);
}

#[test]
fn a_timer_that_is_still_set_at_the_end_fires_before_finish() {
    assert_eq!(run(&[(0, 1, 'c', 5000)], 0), [(1000, 1, 1, CLOCK), (1000, 1, 1, None)]);
}

#[test]
fn an_event_timer_waits_for_the_watermark_and_not_the_clock() {
    let fired = run(&[(0, 1, 'e', 100), (300, 1, ' ', 0), (600, 1, ' ', 0)], 0);
    assert!(matches!(fired[..], [(300..600, 1, 2, Some(TimerKind::Event)), (1000, 1, 3, None)]), "{fired:?}");
}

#[test]
fn timers_and_removals_follow_a_plain_model() {
    for seed in 0..60 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut below = |bound: u32| i64::from(rng.next_u32() % bound);
        // Orders come in bursts at even times and timers are due at odd ones, so there are no ties.
        let mut orders: Vec<Order> = Vec::new();
        for time in (0..120).map(|index| index / 6 * 10) {
            let action = ['c', 'c', 'x', 'u', 'r', ' '][below(6) as usize];
            let at = if action == 'c' { time + 10 * below(5) + 1 } else { 10 * below(5) + 3 };
            orders.push((time, below(5) as u64, action, at));
        }

        let (mut keys, mut expected) = (BTreeMap::<u64, (u64, Option<i64>, Option<i64>)>::new(), Vec::new());
        for now in 0..1000 {
            for &(_, key, action, at) in orders.iter().filter(|order| order.0 == now) {
                let (count, clock, expiry) = keys.entry(key).or_default();
                *count += 1;
                match action {
                    'c' => *clock = Some(at),
                    'x' => *expiry = Some(now + at),
                    'u' => *clock = None,
                    'r' => drop(keys.remove(&key)),
                    _ => {}
                }
            }
            keys.retain(|&key, &mut (count, clock, expiry)| {
                expected.extend((clock == Some(now)).then_some((now, key, count, CLOCK)));
                expected.extend((expiry == Some(now)).then_some((now, key, count, EXPIRY)));
                expiry != Some(now)
            });
        }
        expected.extend(keys.into_iter().map(|(key, (count, ..))| (1000, key, count, None)));
        assert_eq!(run(&orders, seed), expected, "seed {seed}");
    }
}

#[test]
fn timers_survive_a_crash_and_a_rescale_and_those_missed_fire_at_once() {
    let fired = Log::default();
    let orders = vec![(0, 1, 'c', 200), (0, 2, 'c', 400), (0, 3, 'x', 500), (0, 4, 'c', 20)];
    let topology = || checkpointed(scripted(orders.clone(), fired.clone()));
    let mut simulation = Simulation::new(topology(), 0).unwrap();
    run_until(&mut simulation, 100 * MS);
    simulation.set_time(300 * MS);
    simulation.crash(topology().configure("obey", |node| node.tasks(5))).unwrap();
    finish(&mut simulation).unwrap();
    let timers = [(20, 4, 1, CLOCK), (300, 1, 1, CLOCK), (400, 2, 1, CLOCK), (500, 3, 1, EXPIRY)];
    assert_eq!(in_order(&fired), [&timers[..], &[1, 2, 4].map(|key| (1000, key, 1, None))].concat());
}
