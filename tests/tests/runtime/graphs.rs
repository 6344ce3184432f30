//! Random acyclic graphs for the property tests, built at run time.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use storm_core::__private::{Edge, Grouping};
use storm_core::{Node, Tuple};

pub type Dice = Xoshiro256PlusPlus;

/// How many seeds a property is tried with: `STORM_SEEDS`, or else `quick`.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("STORM_SEEDS").map_or(quick, |seeds| seeds.parse().expect("a number of seeds"))
}

/// A tuple with a `key` field.
pub trait Keyed: Tuple {
    fn key(tuple: &Self::At<'_>) -> u64;
}

/// What the custom grouping picks: none, one or two tasks.
fn picks(key: u64, tasks: usize) -> impl Iterator<Item = usize> {
    (0..tasks).skip(key as usize % tasks).take(key as usize % 3)
}

pub fn random_counts(dice: &mut Dice, node: Node) -> (Node, usize) {
    let executors = dice.random_range(1..=3);
    let tasks = executors + dice.random_range(0..2);
    (node.executors(executors).tasks(tasks), tasks)
}

pub fn edge(from: usize, stream: &'static str, to: usize, grouping: Grouping) -> Edge {
    Edge { from, stream, to, input: "default", renames: Vec::new(), grouping }
}

/// Any grouping but `direct`.
pub fn random_grouping<T: Keyed + 'static>(dice: &mut Dice) -> Grouping {
    match dice.random_range(0..8) {
        0 => Grouping::Shuffle,
        1 => Grouping::Fields(vec!["key"]),
        2 => Grouping::All,
        3 => Grouping::Global,
        4 => Grouping::None,
        5 => Grouping::LocalOrShuffle,
        6 => Grouping::PartialKey(vec!["key"]),
        _ => Grouping::custom::<T>(|tuple, tasks, chosen| chosen.extend(picks(T::key(tuple), tasks))),
    }
}

/// How many of a bolt's `tasks` get a tuple with this key.
pub fn copies(grouping: &Grouping, key: u64, tasks: usize) -> u64 {
    match grouping {
        Grouping::All => tasks as u64,
        Grouping::Custom(_) => picks(key, tasks).count() as u64,
        _ => 1,
    }
}
