//! The rows of a batch that go to one executor, as bytes.
//!
//! Only the rows that were picked and the columns that are read cross. A column of numbers is its
//! little-endian words. Any other is the width of its lengths (1 or 4), the lengths, and the values
//! end to end, so a receiver works out every span itself and none can point outside its buffer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::runtime::mail::{Selection, Shipment};
use crate::topology::plan::Plan;
use crate::tuple::batch::{ALL_ROWS, Batch, MAX_ROWS};
use crate::tuple::row::bounds;
use crate::tuple::tag::Tag;
use crate::tuple::{Kind, TaskId};

/// A value no longer than this is copied as one block.
const BLOCK: usize = 16;

/// All but the cells and the tags, which follow it.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) edge: usize,
    weight: u64,
    rows: usize,
    tagged: bool,
    picks: Picks,
    sources: Vec<(usize, TaskId)>,
    anchor_sets: Vec<Arc<[Tag]>>,
}

/// For each of the executor's tasks.
#[derive(Serialize, Deserialize)]
enum Picks {
    /// How many rows it has, after those of the task before.
    Counts(Vec<usize>),
    /// Its rows, where tasks share some.
    Lists(Vec<Vec<u16>>),
}

/// The columns that the bolt at the end of an edge can see, each once.
fn columns(plan: &Plan, edge: usize) -> impl Iterator<Item = (usize, Kind)> {
    let edge = &plan.edges[edge];
    let all = plan.node(edge.to).description.inputs[edge.input].any || plan.failures_are_wired(edge.to);
    let kinds = edge.source.schema.fields.iter().map(|field| field.kind).enumerate();
    kinds.filter(move |(column, _)| all || edge.columns.contains(column))
}

/// One executor's share of a shipment.
pub(super) struct Share<'a> {
    batch: &'a Batch,
    edge: usize,
    picks: &'a [Selection],
    /// Tasks share rows, so the whole batch is the smaller thing to send.
    whole: bool,
}

impl<'a> Share<'a> {
    pub(super) fn new(
        plan: &Plan,
        to: usize,
        edge: usize,
        subscription: usize,
        shipment: &'a Shipment,
    ) -> Self {
        let (tasks, all) = (&plan.executors[to].tasks, &plan.nodes[plan.edges[edge].to].tasks);
        let picks = &shipment.picks[subscription][tasks.start - all.start..][..tasks.len()];
        let whole = picks.iter().map(|pick| pick.rows().len()).sum::<usize>() > shipment.batch.len;
        Self { batch: &shipment.batch, edge, picks, whole }
    }

    /// The rows to send, in order.
    fn runs(&self) -> impl Iterator<Item = &'a [u16]> {
        let picked = self.picks.iter().filter(|_| !self.whole).map(Selection::rows);
        picked.chain(self.whole.then(|| &ALL_ROWS[..self.batch.len]))
    }

    pub(super) fn head(&self) -> Head {
        let (batch, picks) = (self.batch, self.picks.iter().map(Selection::rows));
        let mut sources = Vec::new();
        let mut at = 0;
        for mut rows in self.runs() {
            while let Some(&first) = rows.first() {
                let task = batch.source(first.into());
                let next = batch.sources.partition_point(|&(start, _)| start <= first.into());
                let end = batch.sources.get(next).map_or(batch.len, |&(start, _)| start);
                let count = rows.partition_point(|&row| usize::from(row) < end).max(1);
                sources.extend(sources.last().is_none_or(|&(_, last)| last != task).then_some((at, task)));
                (at, rows) = (at + count, &rows[count..]);
            }
        }
        Head {
            edge: self.edge,
            weight: batch.weight,
            rows: at,
            tagged: !batch.tags.is_empty(),
            picks: match self.whole {
                true => Picks::Lists(picks.map(<[u16]>::to_vec).collect()),
                false => Picks::Counts(picks.map(<[u16]>::len).collect()),
            },
            sources,
            anchor_sets: batch.anchor_sets.clone(),
        }
    }

    /// Appends what follows the head.
    pub(super) fn write(&self, plan: &Plan, out: &mut Vec<u8>) {
        let batch = self.batch;
        if !batch.tags.is_empty() {
            self.gather(out, |row| batch.tag(row).0.to_le_bytes());
        }
        for (column, kind) in columns(plan, self.edge) {
            let column = batch.column(column);
            if kind.is_word() {
                self.gather(out, |row| column.words[row].to_le_bytes());
            } else {
                self.write_values(column.words, column.buffer(kind), out);
            }
        }
    }

    #[inline(always)]
    fn gather<const N: usize>(&self, out: &mut Vec<u8>, mut cell: impl FnMut(usize) -> [u8; N]) {
        for rows in self.runs() {
            let start = out.len();
            out.resize(start + N * rows.len(), 0);
            for (place, &row) in out[start..].as_chunks_mut().0.iter_mut().zip(rows) {
                *place = cell(row.into());
            }
        }
    }

    fn write_values(&self, words: &[u64], buffer: &[u8], out: &mut Vec<u8>) {
        let (start, mut total, mut bits) = (out.len(), 0, 0);
        out.push(1);
        self.gather(out, |row| {
            let len = words[row] >> 32;
            (total, bits) = (total + len as usize, bits | len);
            [len as u8]
        });
        if bits > u8::MAX.into() {
            out.truncate(start);
            out.push(4);
            self.gather(out, |row| ((words[row] >> 32) as u32).to_le_bytes());
        }

        let start = out.len();
        out.resize(start + total + BLOCK, 0);
        let (values, mut at) = (&mut out[start..], 0);
        for rows in self.runs() {
            for &row in rows {
                let (from, to) = bounds(words[usize::from(row)]);
                match buffer.get(from..from + BLOCK) {
                    // The next value overwrites the excess.
                    Some(block) if to - from <= BLOCK => values[at..at + BLOCK].copy_from_slice(block),
                    _ => values[at..at + (to - from)].copy_from_slice(&buffer[from..to]),
                }
                at += to - from;
            }
        }
        out.truncate(start + total);
    }
}

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Result<&'a [u8], &'static str> {
    bytes.split_off(..len).ok_or("its rows are cut short")
}

fn take_words(bytes: &mut &[u8], rows: usize) -> Result<impl Iterator<Item = u64>, &'static str> {
    Ok(take(bytes, 8 * rows)?.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)))
}

/// Fills `words` with spans of these lengths from `start` on, and returns where the last ends.
#[inline(always)]
fn lay_out(words: &mut [u64], lengths: impl Iterator<Item = u32>, start: usize) -> u64 {
    words.iter_mut().zip(lengths).fold(start as u64, |at, (word, len)| {
        *word = at | u64::from(len) << 32;
        at + u64::from(len)
    })
}

/// Whether `tag` could have come from a spout of this plan.
pub(super) fn has_origin(plan: &Plan, tag: Tag) -> bool {
    let is_spout =
        |executor: &crate::topology::plan::ExecutorPlan| plan.node(executor.node).description.spout;
    tag.origin() >= Tag::new(0, 0) && plan.executors.get(tag.spout()).is_some_and(is_spout)
}

impl Head {
    /// Fills a shipment for executor `to`, as subscription 0. It may be one that this edge has used.
    pub(super) fn read(
        self,
        plan: &Plan,
        to: usize,
        mut bytes: &[u8],
        into: &mut Shipment,
    ) -> Result<(), &'static str> {
        let (rows, batch) = (self.rows, &mut into.batch);
        if rows > MAX_ROWS {
            return Err("it has too many rows");
        }
        (batch.width, batch.byte_limit) = (plan.edges[self.edge].source.schema.fields.len(), 1 << 20);
        batch.clear();
        batch.reserve(rows.next_power_of_two());
        (batch.len, batch.weight) = (rows, self.weight);
        (batch.sources, batch.anchor_sets) = (self.sources, self.anchor_sets);
        if self.tagged {
            batch.tags.extend(take_words(&mut bytes, rows)?.map(Tag));
        }
        check_lineage(plan, batch)?;
        columns(plan, self.edge)
            .try_for_each(|(column, kind)| read_column(batch, column, kind, &mut bytes))?;
        if !bytes.is_empty() {
            return Err("bytes follow its rows");
        }

        let (tasks, all) = (&plan.executors[to].tasks, &plan.nodes[plan.edges[self.edge].to].tasks);
        into.picks.resize_with(1, Vec::new);
        into.picks[0].resize_with(all.len(), Selection::default);
        let picks = &mut into.picks[0][tasks.start - all.start..][..tasks.len()];
        picks.iter_mut().for_each(Selection::clear);
        self.picks.read(picks, rows).ok_or("its tasks have rows that it lacks")
    }
}

impl Picks {
    fn read(self, picks: &mut [Selection], rows: usize) -> Option<()> {
        match self {
            Self::Counts(counts) if counts.len() == picks.len() => {
                let end = picks.iter_mut().zip(counts).try_fold(0, |start: usize, (pick, count)| {
                    let end = start.checked_add(count).filter(|&end| end <= rows)?;
                    pick.add_run(start..end);
                    Some(end)
                });
                (end? == rows).then_some(())
            }
            Self::Lists(lists) if lists.len() == picks.len() => {
                picks.iter_mut().zip(lists).try_for_each(|(pick, list)| {
                    list.iter().for_each(|&row| pick.add(row.into()));
                    (list.is_sorted() && list.last().is_none_or(|&row| usize::from(row) < rows)).then_some(())
                })
            }
            _ => None,
        }
    }
}

fn check_lineage(plan: &Plan, batch: &Batch) -> Result<(), &'static str> {
    // Neighbours mostly differ in nothing but their slots.
    let mut kinds =
        batch.tags.chunk_by(|a, b| a.origin() == b.origin() && a.origin() != Tag::NONE && !b.is_shared());
    let is_sound = |&tag: &Tag| {
        let known = if tag.origin() == Tag::NONE {
            tag.is_shared() || !tag.is_tracked()
        } else {
            has_origin(plan, tag)
        };
        known && (!tag.is_shared() || tag.is_tracked() && tag.slot() < batch.anchor_sets.len())
    };
    let mut anchors = batch.anchor_sets.iter().flat_map(|set| set.iter());
    let sound = kinds.all(|tags| is_sound(&tags[0]))
        && anchors.all(|&root| root.is_tracked() && has_origin(plan, root))
        && batch.sources.is_sorted();
    if sound { Ok(()) } else { Err("its rows come from nowhere in this topology") }
}

fn read_column(batch: &mut Batch, column: usize, kind: Kind, bytes: &mut &[u8]) -> Result<(), &'static str> {
    let (rows, words) = (batch.len, &mut batch.words[column * batch.stride..][..batch.len]);
    if kind.is_word() {
        words.iter_mut().zip(take_words(bytes, rows)?).for_each(|(cell, word)| *cell = word);
        return Ok(());
    }
    let start = if kind == Kind::Text { batch.text.len() } else { batch.bytes.len() };
    let end = match take(bytes, 1)? {
        [1] => lay_out(words, take(bytes, rows)?.iter().map(|&len| len.into()), start),
        [4] => lay_out(
            words,
            take(bytes, 4 * rows)?.as_chunks().0.iter().map(|&len| u32::from_le_bytes(len)),
            start,
        ),
        _ => return Err("its lengths have no known width"),
    };
    let values = take(bytes, u32::try_from(end).map_err(|_| "its values are too long")? as usize - start)?;
    if kind != Kind::Text {
        batch.bytes.extend_from_slice(values);
        return Ok(());
    }
    batch.text.push_str(simdutf8::basic::from_utf8(values).map_err(|_| "its text is not UTF-8")?);
    let whole = values.is_ascii() || words.iter().all(|&word| batch.text.is_char_boundary(bounds(word).0));
    if whole { Ok(()) } else { Err("a text starts within a character") }
}
