//! Rankings, over a key and a value that the library has never heard of.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::TopN;

use crate::common::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Player(u8);

#[tuple]
#[derive(Clone)]
struct Score {
    player: Player,
    points: f64,
}

topology! {
    fn best(scores: Vec<Score>, n: usize) {
        spout scores = Iter::new(scores.clone());
        bolt parts = TopN::new(n).per_task(), executors = 3;
        bolt top = TopN::new(n);
        scores { key: player, value: points } -> parts: shuffle;
        parts -> top: global;
    }
}

#[test]
fn a_ranking_is_that_of_a_sort_whatever_the_order_and_the_crashes() {
    for seed in 0..20 {
        let dice = &mut Dice::seed_from_u64(seed);
        let mut scores: Vec<_> =
            (0..60).map(|_| (dice.random_range(0..25), dice.random_range(-4..5))).collect();
        let n = dice.random_range(1..30);
        let mut expected = scores.clone();
        expected.sort_by_key(|&(player, points)| (player, -points));
        expected.dedup_by_key(|(player, _)| *player);
        expected.sort_by_key(|&(player, points)| (-points, player));
        let expected = expected.into_iter().take(n).zip(1..);
        let expected: Vec<_> =
            expected.map(|((player, points), rank)| (rank, Player(player), f64::from(points))).collect();

        scores.shuffle(dice);
        let scores = scores
            .into_iter()
            .map(|(player, points)| Score { player: Player(player), points: points.into() });
        let mut run = tapped(best(scores.collect(), n), &["top"]).seed(seed).crashes(2);
        run.finish().unwrap();
        assert_eq!(run.take::<(u64, Player, f64)>("top"), expected);
    }
}

#[test]
fn a_nan_ranks_last() {
    let scores = [(1, f64::NAN), (2, f64::NEG_INFINITY), (3, f64::NAN), (3, 0.0)];
    let mut run =
        tapped(best(scores.map(|(id, points)| Score { player: Player(id), points }).into(), 3), &["top"]);
    run.finish().unwrap();
    let players: Vec<_> = run.take::<(u64, Player, f64)>("top").iter().map(|place| place.1.0).collect();
    assert_eq!(players, [3, 2, 1]);
}

#[test]
fn an_endless_input_is_ranked_when_its_ranking_changes() {
    let mut run = one_bolt!(ms(0), TopN::new(2).every(ms(100)).per_task());
    feed(&mut run, &[("a", 0, 1), ("a", 0, 2)]);
    run.advance(ms(100));
    assert_eq!(run.take::<(u64, String, i64)>("window"), [(1, "a".into(), 2)]);
    feed(&mut run, &[("a", 0, 2)]);
    run.advance(ms(1000));
    assert_eq!(run.take::<(u64, String, i64)>("window"), []);
}

#[test]
fn what_would_give_a_wrong_ranking_is_refused() {
    assert_fails(&mut one_bolt!(ms(0), TopN::new(3)), "each of its 2 tasks would rank only a part");
    assert_fails(&mut tapped(best(Vec::new(), 0), &[]), "at least one place");
}
