//! What an executor has to tell spouts about their roots.
//!
//! Every batch draws a random odd weight. Sending a row adds that weight to each of the row's
//! roots, once per receiver, and executing it takes the weight off. A root's sum is therefore zero
//! exactly when its whole tree has been executed (but for a chance near 2⁻⁶⁴), in whatever order
//! the reports arrive, provided that no executor reports an input before the rows that it emitted
//! for it. Unlike Storm's XOR of an id per edge, a run of rows with one root is one entry.

use serde::{Deserialize, Serialize};

use crate::tuple::batch::Batch;
use crate::tuple::tag::Tag;

/// Adds `amount` to, or takes it from, each of `count` roots in consecutive slots.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) root: Tag,
    pub(crate) amount: u64,
    pub(crate) count: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub(crate) produced: Vec<Entry>,
    pub(crate) consumed: Vec<Entry>,
}

impl Ledger {
    pub(crate) fn len(&self) -> usize {
        self.produced.len() + self.consumed.len()
    }
}

/// Enters `amount` for each of `roots`.
pub(crate) fn enter(entries: &mut Vec<Entry>, roots: &[Tag], amount: u64) {
    entries.extend(roots.iter().map(|tag| Entry { root: tag.root(), amount, count: 1 }));
}

/// Enters `amount` for the roots of each of `rows`, which ascend.
pub(crate) fn enter_rows(entries: &mut Vec<Entry>, batch: &Batch, rows: &[u16], amount: u64) {
    let rows = &rows[..rows.partition_point(|&row| usize::from(row) < batch.tags.len())];
    let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return };
    if !batch.anchor_sets.is_empty() {
        let runs = rows.chunk_by(|&a, &b| batch.tags[usize::from(a)] == batch.tags[usize::from(b)]);
        return runs.for_each(|run| {
            enter(entries, batch.roots(run[0].into()), amount.wrapping_mul(run.len() as u64))
        });
    }
    let tags = &batch.tags[first.into()..=last.into()];
    if tags.len() != rows.len() {
        enter_runs(entries, rows, |&row| batch.tag(row.into()), amount);
    } else if !enter_sequence(entries, tags, amount) {
        enter_runs(entries, tags, |&tag| tag, amount);
    }
}

/// Enters each run of rows that have one tag.
#[inline(always)]
fn enter_runs<R>(entries: &mut Vec<Entry>, rows: &[R], tag_of: impl Fn(&R) -> Tag, amount: u64) {
    for rows in rows.chunks(256) {
        // Where one root ends and the next begins is unpredictable, so this loop does not branch on it.
        let (mut lasts, mut run, mut previous) = ([0_u8; 256], 0_u8, tag_of(&rows[0]));
        for (at, tag) in rows.iter().map(&tag_of).enumerate() {
            run = run.wrapping_add(u8::from(tag != previous));
            (lasts[usize::from(run)], previous) = (at as u8, tag);
        }
        let mut start = 0;
        for last in lasts[..=run.into()].iter().map(|&last| usize::from(last)) {
            let (tag, len) = (tag_of(&rows[last]), last + 1 - std::mem::replace(&mut start, last + 1));
            if tag.is_tracked() {
                entries.push(Entry { root: tag.root(), amount: amount.wrapping_mul(len as u64), count: 1 });
            }
        }
    }
}

/// Enters rows that are one to a root, in long runs of consecutive slots, if these are.
fn enter_sequence(entries: &mut Vec<Entry>, tags: &[Tag], amount: u64) -> bool {
    let follows = |a: &Tag, b: &Tag| a.is_tracked() && a.0 + 1 == b.0;
    if tags.windows(2).take(8).filter(|pair| follows(&pair[0], &pair[1])).count() < 6 {
        return false;
    }
    // Whole chunks are checked without a branch for each row.
    for tags in tags.chunks(256) {
        let first = tags[0];
        if first.is_tracked()
            && tags.iter().zip(first.0..).fold(0, |off, (tag, next)| off | tag.0 ^ next) == 0
        {
            entries.push(Entry { root: first.root(), amount, count: tags.len() });
        } else {
            let runs = tags.chunk_by(follows).filter(|run| run[0].is_tracked());
            entries.extend(runs.map(|run| Entry { root: run[0].root(), amount, count: run.len() }));
        }
    }
    true
}
