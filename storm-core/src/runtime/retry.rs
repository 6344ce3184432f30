//! Copies of a spout's pending tuples, so that the runtime can emit them again or dead-letter them.

use std::ops::Range;

use crate::component::describe::StreamDescription;
use crate::component::emitter::Emitter;
use crate::tuple::batch::Batch;
use crate::tuple::tag::Tag;
use crate::tuple::view::{Source, TupleView};
use crate::tuple::{Kind, TaskId, key};

/// The tuples of one root: for each, its stream, direct target and length, then its fields.
#[derive(Default)]
pub(crate) struct Copy {
    records: Vec<u8>,
    /// The spout executor and partition that they came from.
    pub(crate) origin: Tag,
    /// How often they have failed.
    pub(crate) failures: u32,
    /// They have gone to the `failures` stream, and the root now stands for that.
    pub(crate) dead: bool,
}

pub(crate) struct Kept {
    /// The kinds of each stream's columns, `failures` left out.
    kinds: Vec<Vec<Kind>>,
    columns: Vec<usize>,
    /// By root slot.
    copies: Vec<Copy>,
}

const HEADER: usize = 12;

impl Kept {
    pub(crate) fn new(streams: &[StreamDescription]) -> Self {
        let kinds: Vec<Vec<_>> =
            streams[..streams.len() - 1].iter().map(|stream| stream.schema.kinds()).collect();
        let columns = (0..kinds.iter().map(Vec::len).max().unwrap_or(0)).collect();
        Self { kinds, columns, copies: Vec::new() }
    }

    pub(crate) fn copy(&mut self, slot: usize) -> &mut Copy {
        if self.copies.len() <= slot {
            self.copies.resize_with(slot + 1, Copy::default);
        }
        &mut self.copies[slot]
    }

    pub(crate) fn keep(&mut self, stream: usize, batch: &Batch, rows: Range<usize>) {
        for row in rows.filter(|&row| batch.tag(row).is_tracked()) {
            if stream == self.kinds.len() {
                return;
            }
            let tag = batch.tag(row);
            self.copy(tag.slot()).origin = tag.origin();
            let records = &mut self.copies[tag.slot()].records;
            let start = records.len();
            records.resize(start + HEADER, 0);
            key::encode(batch, &self.columns, &self.kinds[stream], row, records);
            let header =
                [stream, batch.targets.get(row).copied().unwrap_or(0), records.len() - start - HEADER];
            records[start..][..HEADER]
                .copy_from_slice(header.map(|word| (word as u32).to_le_bytes()).as_flattened());
        }
    }

    /// Forgets a root, keeping a small buffer for the next in its slot.
    pub(crate) fn forget(&mut self, slot: usize) {
        let copy = self.copy(slot);
        copy.records.clear();
        copy.records.shrink_to(1024);
        (copy.failures, copy.dead) = (0, false);
    }
}

impl Copy {
    fn tuples(&self) -> impl Iterator<Item = (usize, TaskId, &[u8])> {
        let mut records = &self.records[..];
        std::iter::from_fn(move || {
            let header = records.split_off(..HEADER)?.as_chunks().0;
            let word = |at: usize| u32::from_le_bytes(header[at]) as usize;
            Some((word(0), word(1), records.split_off(..word(2))?))
        })
    }

    /// Emits the tuples again, as the root in `slot`.
    pub(crate) fn emit(&self, slot: usize, out: &mut Emitter) {
        for (stream, target, fields) in self.tuples() {
            if target == 0 || out.aim(stream, target) {
                let kinds = out.streams[stream].description.schema.kinds();
                out.push_tagged(stream, self.origin.with_slot(slot), |row| key::write(fields, &kinds, row));
            }
        }
    }

    /// Each tuple as a JSON object.
    pub(crate) fn to_json(&self, out: &Emitter) -> Result<Vec<String>, String> {
        let json = |(stream, _, fields): (usize, TaskId, &[u8])| {
            let description = &out.streams[stream].description;
            let source = Source {
                component: String::new(),
                stream: description.name,
                schema: description.schema.clone(),
            };
            let mut batch = Batch::new(source.schema.fields.len(), 1);
            batch.push(|row| key::write(fields, &source.schema.kinds(), row));
            TupleView { source: &source, batch: &batch, row: 0 }.to_json()
        };
        self.tuples().map(json).collect()
    }
}
