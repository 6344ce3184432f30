//! The nine groupings: which tasks get which rows of a batch.

use std::ops::Range;

use super::mail::Selection;
use crate::topology::edge::Choose;
use crate::topology::plan::{EdgePlan, Plan, Route};
use crate::tuple::batch::Batch;
use crate::tuple::row::RowReader;
use crate::tuple::{Kind, TaskId, hash};

/// One sending executor's side of one edge. Tasks are indices among the receiving bolt's.
pub(crate) enum Grouper {
    /// Deals runs of rows, so that shares differ by at most one row at any time.
    Shuffle {
        tasks: Vec<usize>,
        next: usize,
    },
    Fields {
        columns: Vec<(usize, Kind)>,
        hashes: Vec<u64>,
    },
    PartialKey {
        columns: Vec<(usize, Kind)>,
        hashes: Vec<u64>,
        sent: Vec<u64>,
    },
    All,
    Direct {
        tasks: Range<TaskId>,
    },
    Custom {
        choose: Choose,
        chosen: Vec<usize>,
    },
}

impl Grouper {
    /// `start` is random, so that senders of a tuple or two each do not all pick the first task.
    pub(crate) fn new(plan: &Plan, edge: &EdgePlan, sender: usize, start: usize) -> Self {
        let all = plan.nodes[edge.to].tasks.clone();
        let shuffle = |tasks: Vec<usize>| Self::Shuffle { next: start % tasks.len(), tasks };
        let tasks_of = |executors: &mut dyn Iterator<Item = usize>| -> Vec<_> {
            executors
                .flat_map(|executor| plan.executors[executor].tasks.clone())
                .map(|task| task - all.start)
                .collect()
        };
        let mut linked = plan.linked(edge, edge.to, sender);
        let kinds =
            |columns: &[usize]| columns.iter().map(|&at| (at, edge.source.schema.fields[at].kind)).collect();
        match &edge.route {
            Route::Shuffle | Route::Fused => shuffle(tasks_of(&mut linked)),
            Route::Local => {
                let worker = plan.executors[sender].worker;
                let local =
                    tasks_of(&mut linked.filter(|&executor| plan.executors[executor].worker == worker));
                shuffle(if local.is_empty() { (0..all.len()).collect() } else { local })
            }
            Route::Global => shuffle(vec![0]),
            Route::Fields(_) | Route::PartialKey(_) if all.len() == 1 => shuffle(vec![0]),
            Route::Fields(columns) => Self::Fields { columns: kinds(columns), hashes: Vec::new() },
            Route::PartialKey(columns) => {
                Self::PartialKey { columns: kinds(columns), hashes: Vec::new(), sent: vec![0; all.len()] }
            }
            Route::All => Self::All,
            Route::Direct => Self::Direct { tasks: all },
            Route::Custom(choose) => Self::Custom { choose: choose.clone(), chosen: Vec::new() },
        }
    }

    /// Adds each of `rows` to the picks of its tasks. Returns how many copies that makes of every
    /// row; where it varies, it returns 0 and calls `copied` for each copy.
    pub(crate) fn assign(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        picks: &mut [Selection],
        copied: &mut dyn FnMut(usize),
    ) -> Result<usize, String> {
        let count = picks.len();
        match self {
            Self::Shuffle { tasks, next } => {
                let (share, extra) = (rows.len() / tasks.len(), rows.len() % tasks.len());
                let mut start = rows.start;
                for turn in 0..rows.len().min(tasks.len()) {
                    let end = start + share + usize::from(turn < extra);
                    picks[tasks[(*next + turn) % tasks.len()]].add_run(start..end);
                    start = end;
                }
                *next = (*next + extra) % tasks.len();
            }
            Self::Fields { columns, hashes } => match count {
                2 => split_among::<2>(batch, columns, rows, hashes, picks),
                3 => split_among::<3>(batch, columns, rows, hashes, picks),
                4 => split_among::<4>(batch, columns, rows, hashes, picks),
                _ => each_hash(batch, columns, rows, hashes, |row, hash| {
                    picks[hash::pick(hash, count)].add(row);
                }),
            },
            Self::PartialKey { columns, hashes, sent } => {
                each_hash(batch, columns, rows, hashes, |row, hash| {
                    let (first, second) = (hash::pick(hash, count), hash::pick_other(hash, count));
                    let task = if sent[second] < sent[first] { second } else { first };
                    sent[task] += 1;
                    picks[task].add(row);
                })
            }
            Self::All => {
                picks.iter_mut().for_each(|pick| pick.add_run(rows.clone()));
                return Ok(count);
            }
            Self::Direct { tasks } => {
                for row in rows.filter(|&row| tasks.contains(&batch.targets[row])) {
                    picks[batch.targets[row] - tasks.start].add(row);
                    copied(row);
                }
                return Ok(0);
            }
            Self::Custom { choose, chosen } => {
                for row in rows {
                    choose(RowReader { batch, columns: None, near: None, row }, count, chosen)
                        .map_err(|error| error.0)?;
                    // A task's rows must be distinct, or the ledger could take them for an unbroken run.
                    chosen.sort_unstable();
                    chosen.dedup();
                    for task in chosen.drain(..) {
                        picks
                            .get_mut(task)
                            .ok_or_else(|| format!("it chose index {task} of {count} tasks"))?
                            .add(row);
                        copied(row);
                    }
                }
                return Ok(0);
            }
        }
        Ok(1)
    }
}

/// Fields grouping for so few tasks that writing each row to all their lists, and counting it in
/// one, beats an append that must wait for the last append to the same list.
#[inline(never)]
fn split_among<const TASKS: usize>(
    batch: &Batch,
    columns: &[(usize, Kind)],
    rows: Range<usize>,
    hashes: &mut Vec<u64>,
    picks: &mut [Selection],
) {
    const CHUNK: usize = u8::MAX as usize;
    let mut lists = [[0; CHUNK + 1]; TASKS];
    for first in rows.clone().step_by(CHUNK) {
        let mut lens = [0_u8; TASKS];
        each_hash(batch, columns, first..rows.end.min(first + CHUNK), hashes, |row, hash| {
            let chosen = hash::pick(hash, TASKS);
            for (task, (list, len)) in lists.iter_mut().zip(&mut lens).enumerate() {
                list[usize::from(*len)] = row as u16;
                *len += u8::from(task == chosen);
            }
        });
        for ((pick, list), len) in picks.iter_mut().zip(&lists).zip(lens) {
            pick.add_all(&list[..len.into()]);
        }
    }
}

/// Calls `visit` with the routing hash of each row, a column at a time.
#[inline(always)]
fn each_hash(
    batch: &Batch,
    columns: &[(usize, Kind)],
    rows: Range<usize>,
    hashes: &mut Vec<u64>,
    mut visit: impl FnMut(usize, u64),
) {
    if let &[column] = columns {
        return add_column(batch, column, rows, std::iter::repeat(hash::SEED), |row, _, hash| {
            visit(row, hash)
        });
    }
    hashes.clear();
    hashes.resize(rows.len(), hash::SEED);
    for &column in columns {
        add_column(batch, column, rows.clone(), hashes.iter_mut(), |_, before, hash| *before = hash);
    }
    rows.zip(hashes).for_each(|(row, hash)| visit(row, *hash));
}

#[inline(always)]
fn add_column<H: std::borrow::Borrow<u64>>(
    batch: &Batch,
    (column, kind): (usize, Kind),
    rows: Range<usize>,
    hashes: impl Iterator<Item = H>,
    mut visit: impl FnMut(usize, H, u64),
) {
    let column = batch.column(column);
    let cells = column.words[rows.clone()].iter().zip(rows).zip(hashes);
    if kind.is_word() {
        for ((&word, row), before) in cells {
            let hash = hash::add_word(*before.borrow(), word);
            visit(row, before, hash);
        }
    } else {
        let buffer = column.buffer(kind);
        for ((&word, row), before) in cells {
            let hash = hash::add_span(*before.borrow(), buffer, word);
            visit(row, before, hash);
        }
    }
}
