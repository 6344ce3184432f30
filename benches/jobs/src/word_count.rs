//! Word count: split 100 MB of lines, route each word by key, and count it.
//!
//! The answer is one [`Tally::word`] for each distinct word.

use std::collections::{HashMap, HashSet};
use std::str::SplitAsciiWhitespace;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Normal, Zipf};

use crate::{Lines, Tally};

pub(crate) const BYTES: usize = 100_000_000;
const VOCABULARY: usize = 100_000;

/// The user logic: the words of a line.
#[inline]
pub fn words(line: &str) -> SplitAsciiWhitespace<'_> {
    line.split_ascii_whitespace()
}

pub(crate) fn load(bytes: usize) -> Result<Lines> {
    Lines::load(&format!("words-{bytes}.txt"), || generate(bytes))
}

fn generate(bytes: usize) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let vocabulary = vocabulary(&mut rng);
    let ranks = Zipf::new(VOCABULARY as f64, 1.0).expect("the parameters are positive");
    let mut text = String::new();
    while text.len() < bytes {
        for _ in 0..rng.random_range(5..=20) {
            text += &vocabulary[rng.sample(ranks) as usize - 1];
            text.push(' ');
        }
        text.pop();
        text.push('\n');
    }
    text
}

/// Distinct words by rank. As in English, the commonest have two or three letters, the rare ones
/// about nine, and a few pass sixteen.
fn vocabulary(rng: &mut Xoshiro256PlusPlus) -> Vec<String> {
    let spread = Normal::new(0.0_f64, 0.28).expect("the deviation is finite");
    let mut seen = HashSet::new();
    let mut words = Vec::new();
    while words.len() < VOCABULARY {
        let typical = 2.0 + 0.58 * (words.len() as f64 + 1.0).ln();
        let length = (typical * rng.sample(spread).exp()).round().max(1.0) as usize;
        let word: String = (0..length).map(|_| rng.random_range('a'..='z')).collect();
        if seen.insert(word.clone()) {
            words.push(word);
        }
    }
    words
}

pub(crate) fn reference(input: Lines, tally: &mut Tally) -> usize {
    let mut counts = HashMap::<&str, u64>::new();
    for word in input.text.split_whitespace() {
        *counts.entry(word).or_default() += 1;
    }
    counts.iter().for_each(|(word, &n)| tally.word(word, n));
    counts.values().sum::<u64>() as usize
}
