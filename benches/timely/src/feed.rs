//! Feeds a dataflow in epochs. Timely's queues are unbounded, so a probe has to hold the input back.

use std::ops::Range;

use timely::ContainerBuilder;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

/// How many lines make an epoch. These sizes were the fastest of those tried, on a wide plateau.
pub const EPOCH_LINES: usize = 512;
/// How many pairs make an epoch.
pub const EPOCH_PAIRS: usize = 32_768;
/// How many pairs make a batch.
pub const BATCH_PAIRS: usize = 4096;
/// How many epochs a worker may run ahead of the output.
const SLACK: u64 = 16;

type VecInput<D> = InputHandle<u64, CapacityContainerBuilder<Vec<D>>>;

/// Makes an epoch of each of `chunks` with `send`, and steps the worker after it.
pub fn feed<CB: ContainerBuilder<Container: Clone>, T>(
    worker: &mut Worker,
    mut input: InputHandle<u64, CB>,
    probe: &ProbeHandle<u64>,
    chunks: impl Iterator<Item = T>,
    mut send: impl FnMut(&mut InputHandle<u64, CB>, T),
) {
    for (epoch, chunk) in (1..).zip(chunks) {
        send(&mut input, chunk);
        input.advance_to(epoch);
        worker.step();
        worker.step_while(|| probe.less_than(&epoch.saturating_sub(SLACK)));
    }
}

/// Feeds this worker's share of the lines, by reference.
pub fn feed_lines(
    worker: &mut Worker,
    input: VecInput<&'static str>,
    probe: &ProbeHandle<u64>,
    text: jobs::Lines,
) {
    let chunks = text.part(worker.index(), worker.peers()).chunks(EPOCH_LINES);
    feed(worker, input, probe, chunks, |input, lines| input.send_batch(&mut lines.to_vec()));
}

/// Feeds the `pair` at each of `positions`.
pub fn feed_pairs(
    worker: &mut Worker,
    input: VecInput<(u64, u64)>,
    probe: &ProbeHandle<u64>,
    positions: Range<usize>,
    pair: impl Fn(usize) -> (u64, u64),
) {
    feed(worker, input, probe, runs(positions, EPOCH_PAIRS), |input, epoch| {
        for batch in runs(epoch, BATCH_PAIRS) {
            input.send_batch(&mut batch.map(&pair).collect());
        }
    });
}

/// Cuts `positions` into runs of `size`.
pub fn runs(positions: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = positions.end;
    positions.step_by(size).map(move |start| start..end.min(start + size))
}
