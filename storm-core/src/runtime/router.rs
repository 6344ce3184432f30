//! An executor's way out: it picks receivers for open batches, and sends them as credit allows.
//!
//! A batch that is full while a receiver is out of credit may grow a little further, and the
//! executor is *congested*: it takes no more input, but hears acks and runs ticks. Only a single
//! handler call that fills that too blocks in `emit`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use rand::Rng;
use rand::rngs::Xoshiro256PlusPlus;

use super::driver::Driver;
use super::generation::Generation;
use super::grouper::Grouper;
use super::mail::{Body, Control, Envelope, Marker, Selection, Shipment, Window};
use super::pace::{Pace, SPARE_ROWS};
use super::retry::Kept;
use super::tasks::panic_text;
use super::timeline::Activity;
use super::watermark::{Clock, Marking};
use crate::component::emitter::{Emitter, Outlet, StreamOut};
use crate::component::ledger::{self, Ledger};
use crate::topology::plan::{Plan, Route};
use crate::tuple::TaskId;
use crate::tuple::batch::{ALL_ROWS, Batch};
use crate::tuple::tag::Tag;
use crate::tuple::view::{Source, TupleView};

/// A batch or a report leaves at the first pause between handler calls after this long. Pauses are
/// at most a pulse, 1 ms, apart.
const LINGER: Duration = Duration::from_micros(500);

struct Link {
    to: usize,
    window: Arc<Window>,
}

struct Subscription {
    edge: usize,
    grouper: Grouper,
    /// For each receiving executor: its link, and its tasks as indices among its bolt's.
    receivers: Vec<(usize, Range<usize>)>,
}

struct Stream {
    subscriptions: Vec<Subscription>,
    picks: Vec<Vec<Selection>>,
    /// How many rows of the open batch have their receivers.
    assigned: usize,
    /// When the open batch was first seen with rows in it.
    since: Option<Duration>,
    /// The open batch is full, and waits for credit.
    overfull: bool,
    pace: Pace,
    sent: Vec<Arc<Shipment>>,
    spare: Vec<Arc<Shipment>>,
}

pub(crate) struct Router {
    generation: Arc<Generation>,
    executor: usize,
    spout: bool,
    links: Vec<Link>,
    streams: Vec<Stream>,
    pub(crate) marking: Option<Marking>,
    /// Copies of a spout's rows, when the runtime retries them.
    pub(crate) kept: Option<Kept>,
    /// How many rows have left.
    pub(crate) shipped: u64,
    /// The end marker has left, so no receiver would read another row.
    pub(crate) ended: bool,
    /// When the ledger was first seen with entries in it.
    unreported: Option<Duration>,
}

/// The router as its own emitter calls it.
struct Door {
    router: Rc<RefCell<Router>>,
    driver: Rc<dyn Driver>,
}

/// Builds the emitter of an executor and the router behind it.
pub(crate) fn connect(
    generation: &Arc<Generation>,
    executor: usize,
    driver: &Rc<dyn Driver>,
    mut rng: Xoshiro256PlusPlus,
) -> (Emitter, Rc<RefCell<Router>>) {
    let plan = generation.plan();
    let node = plan.executors[executor].node;
    let watch = &generation.ports[executor].watch;
    let (mut links, mut link_of) = (Vec::new(), BTreeMap::new());
    let (mut streams, mut outs, mut batches) = (Vec::new(), Vec::new(), Vec::new());
    for (index, description) in plan.nodes[node].streams.iter().enumerate() {
        let edges: Vec<_> =
            plan.nodes[node].outputs.iter().copied().filter(|&e| plan.edges[e].stream == index).collect();
        let subscribers: Vec<_> =
            edges.iter().map(|&edge| plan.nodes[plan.edges[edge].to].tasks.clone()).collect();
        let mut subscriptions = Vec::new();
        for (&edge, all) in edges.iter().zip(&subscribers) {
            let planned = &plan.edges[edge];
            let receivers = plan.linked(planned, planned.to, executor).map(|to| {
                let link = *link_of.entry(to).or_insert_with(|| {
                    links.push(Link { to, window: Window::new(Arc::clone(watch)) });
                    links.len() - 1
                });
                let tasks = &plan.executors[to].tasks;
                (link, tasks.start - all.start..tasks.end - all.start)
            });
            let grouper = Grouper::new(plan, planned, executor, rng.next_u32() as usize);
            subscriptions.push(Subscription { edge, grouper, receivers: receivers.collect() });
        }
        let width = description.schema.fields.len();
        let mut pace = Pace::new(width, subscriptions.iter().map(|to| to.receivers.len()).max().unwrap_or(1));
        if edges.is_empty() {
            pace.rows = if description.required { 1 } else { 512 };
        }
        // A test may look at any field of an input to decide on a fault.
        let whole = description.required || generation.run.simulated;
        let unread = if whole { 0 } else { unread_columns(plan, node, &edges) };
        batches.push(Batch {
            byte_limit: pace.bytes,
            unread,
            weight: rng.next_u64() | 1,
            ..Batch::new(width, pace.rows)
        });
        streams.push(Stream {
            picks: subscribers.iter().map(|tasks| vec![Selection::default(); tasks.len()]).collect(),
            subscriptions,
            assigned: 0,
            since: None,
            overfull: false,
            pace,
            sent: Vec::new(),
            spare: Vec::new(),
        });
        outs.push(StreamOut { description: description.clone(), subscribers });
    }
    let router = Rc::new(RefCell::new(Router {
        generation: Arc::clone(generation),
        executor,
        spout: plan.node(node).description.spout,
        links,
        streams,
        marking: Marking::new(plan, node),
        kept: plan.nodes[node].retry.map(|_| Kept::new(&plan.nodes[node].streams)),
        shipped: 0,
        ended: false,
        unreported: None,
    }));
    let door = Rc::new(Door { router: Rc::clone(&router), driver: Rc::clone(driver) });
    (Emitter::new(executor, outs, batches, door, Arc::clone(watch), rng), router)
}

/// The columns that nothing needs of a stream with these edges, as [`Batch::unread`] has them.
fn unread_columns(plan: &Plan, node: usize, edges: &[usize]) -> u64 {
    let mut unread = if plan.nodes[node].retry.is_some() { 0 } else { u64::MAX };
    for edge in edges.iter().map(|&edge| &plan.edges[edge]) {
        let grouped = match &edge.route {
            Route::Custom(_) => return 0,
            Route::Fields(columns) | Route::PartialKey(columns) => &columns[..],
            _ => &[],
        };
        if plan.node(edge.to).description.inputs[edge.input].any || plan.failures_are_wired(edge.to) {
            return 0;
        }
        edge.columns.iter().chain(grouped).for_each(|column| unread &= !(1 << (column % 64)));
    }
    unread
}

impl Outlet for Door {
    fn make_room(&self, out: &mut Emitter, stream: usize) {
        let router = &mut *self.router.borrow_mut();
        out.watch.set_attention(true);
        if !router.has_credit(stream) && out.batch(stream).error.is_none() {
            if !std::mem::replace(&mut router.streams[stream].overfull, true) {
                let batch = out.batch(stream);
                batch.reserve(batch.len + batch.len.min(SPARE_ROWS));
                batch.byte_limit =
                    batch.text.len().max(batch.bytes.len()) + router.streams[stream].pace.bytes;
                return;
            }
            // Time blocked here does not count toward the input's timeout.
            let executing = out.watch.executing();
            out.watch.set_executing(Tag::NONE);
            let run = Arc::clone(&router.generation.run);
            let timeline = &run.counters.task(out.task).timeline;
            timeline.lock().turn(Activity::Blocked, self.driver.now());
            while !router.has_credit(stream) && router.generation.halted().is_none() {
                // Receivers on other streams should not wait for this one.
                router.flush(out, None);
                if router.has_credit(stream) || !self.driver.wait(router.executor) {
                    break;
                }
            }
            timeline.lock().turn(Activity::Busy, self.driver.now());
            out.watch.set_executing(executing);
        }
        router.ship(out, stream);
    }

    fn route_last(&self, out: &mut Emitter, stream: usize) -> Vec<TaskId> {
        let router = &mut *self.router.borrow_mut();
        let last = out.batch(stream).len - 1;
        router.assign(out, stream, last);
        router.assign(out, stream, last + 1);
        let picks = router.streams[stream].picks.iter().zip(&out.streams[stream].subscribers);
        let picks = picks.flat_map(|(picks, tasks)| picks.iter().zip(tasks.clone()));
        picks.filter(|(pick, _)| pick.rows().last() == Some(&(last as u16))).map(|(_, task)| task).collect()
    }
}

impl Router {
    fn has_credit(&self, stream: usize) -> bool {
        let mut receivers = self.streams[stream].subscriptions.iter().flat_map(|to| &to.receivers);
        receivers.all(|&(link, _)| self.links[link].window.is_open())
    }

    /// How many executors a marker goes to.
    pub(crate) fn receivers(&self) -> usize {
        self.links.len()
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.streams.iter().any(|stream| stream.overfull)
    }

    /// How many rows have been emitted.
    pub(crate) fn emitted(&self, out: &mut Emitter) -> u64 {
        self.shipped + (0..self.streams.len()).map(|stream| out.batch(stream).len as u64).sum::<u64>()
    }

    /// Gives receivers to every row that has been emitted.
    pub(crate) fn assign_all(&mut self, out: &mut Emitter) {
        for stream in 0..self.streams.len() {
            let len = out.batch(stream).len;
            self.assign(out, stream, len);
        }
    }

    /// Gives receivers to the rows before `end`, and accounts for them.
    fn assign(&mut self, out: &mut Emitter, index: usize, end: usize) {
        let stream = &mut self.streams[index];
        let rows = std::mem::replace(&mut stream.assigned, end)..end;
        if rows.is_empty() {
            return;
        }
        if let Some(error) = out.batch(index).error.take() {
            return out.stop(error);
        }
        if stream.subscriptions.is_empty() && out.streams[index].description.required {
            return refuse_unwired(out, index);
        }
        if self.ended && !stream.subscriptions.is_empty() {
            let message = "it emitted after the end of its streams, so the tuple would be lost: \
                           a bolt's last chance is `finish`, and a spout's is `next_tuple`";
            return out.stop(message.to_owned());
        }
        let (batch, ledger) = out.batch_and_ledger(index);
        let counters = &self.generation.run.counters;
        for (task, rows) in batch.runs(rows.clone()) {
            counters.task(task).emitted.add(rows.len());
        }
        if let Some(marking) = &mut self.marking {
            marking.observe(index, batch, rows.clone());
        }
        if let Some(kept) = &mut self.kept {
            kept.keep(index, batch, rows.clone());
        }

        let (mut copies, mut varying) = (0, 0);
        for (to, picks) in stream.subscriptions.iter_mut().zip(&mut stream.picks) {
            let mut copied = |row| {
                varying += 1;
                ledger::enter(&mut ledger.produced, batch.roots(row), batch.weight);
            };
            let assign = AssertUnwindSafe(|| to.grouper.assign(batch, rows.clone(), picks, &mut copied));
            match catch_unwind(assign).unwrap_or_else(|panic| Err(panic_text(&*panic))) {
                Ok(each) => copies += each,
                Err(error) => {
                    let plan = self.generation.plan();
                    let bolt = &plan.node(plan.edges[to.edge].to).name;
                    return out.stop(format!("the custom grouping to `{bolt}` failed: {error}"));
                }
            }
        }
        let first_task = self.generation.plan().executors[self.executor].tasks.start;
        counters.task(first_task).transferred.add(copies * rows.len() + varying);
        if copies > 0 {
            ledger::enter_rows(
                &mut ledger.produced,
                batch,
                &ALL_ROWS[rows],
                batch.weight.wrapping_mul(copies as u64),
            );
        } else if self.spout {
            // A root that nobody receives is complete, and no bolt will say so.
            ledger::enter_rows(&mut ledger.consumed, batch, &ALL_ROWS[rows], 0);
        }
    }

    /// Sends the open batch of a stream, with or without credit, and opens another.
    fn ship(&mut self, out: &mut Emitter, index: usize) {
        let len = out.batch(index).len;
        self.assign(out, index, len);
        let (weight, task, discard) = (out.new_weight(), out.task, out.fault.is_some());
        let (stream, batch) = (&mut self.streams[index], out.batch(index));
        self.shipped += len as u64;
        self.generation.note_change();
        if len > 0 && !stream.subscriptions.is_empty() && !discard && self.generation.halted().is_none() {
            if self.spout && self.generation.repeating.load(Relaxed) {
                self.generation.repeating.store(false, Release);
            }
            let shipment = stream.seal(batch);
            for (subscription, to) in stream.subscriptions.iter().enumerate() {
                for (link, tasks) in &to.receivers {
                    if shipment.picks[subscription][tasks.clone()].iter().any(|pick| !pick.rows().is_empty())
                    {
                        let body =
                            Body::Rows { edge: to.edge, subscription, shipment: Arc::clone(&shipment) };
                        self.links[*link].send(&self.generation, self.executor, body);
                    }
                }
            }
            stream.sent.push(shipment);
        }
        stream.picks.iter_mut().flatten().for_each(Selection::clear);
        (stream.assigned, stream.since, stream.overfull) = (0, None, false);
        (batch.weight, batch.byte_limit) = (weight, stream.pace.bytes);
        batch.clear();
        batch.reserve(stream.pace.rows);
        batch.sources.push((0, task));
    }

    /// Sends the batches that have credit: those that are due at `now`, or else all.
    pub(crate) fn flush(&mut self, out: &mut Emitter, now: Option<Duration>) {
        for index in 0..self.streams.len() {
            let stream = &mut self.streams[index];
            if out.batch(index).len > 0
                && (stream.overfull
                    || now.is_none_or(|now| now >= *stream.since.get_or_insert(out.now) + LINGER))
                && self.has_credit(index)
            {
                self.ship(out, index);
            }
        }
    }

    /// Tells spouts of their roots and event times, if that is due at `now`, or else in any case.
    /// It must not run within a handler, whose input is not yet in the ledger.
    pub(crate) fn report(&mut self, out: &mut Emitter, now: Option<Duration>, into_state: bool) {
        const ENOUGH: usize = 2048;
        let waiting = if self.spout { 0 } else { out.ledger.len() };
        if let Some(now) = now
            && (waiting == 0 && self.marking.is_none()
                || waiting < ENOUGH && now < *self.unreported.get_or_insert(out.now) + LINGER)
        {
            return;
        }
        self.unreported = None;
        self.assign_all(out);
        if let Some(marking) = &mut self.marking {
            marking.report(&self.generation);
        }
        if !self.spout && out.fault.is_none() {
            for (root, text) in out.replies.drain(..) {
                self.generation.ports[root.spout()].tell(Control::Reply(root, text));
            }
            for (spout, ledger) in by_spout(&mut out.ledger) {
                self.generation.ports[spout].tell(Control::Report { ledger, into_state });
            }
        }
    }

    /// Sends everything, then a marker, whether or not there is credit.
    pub(crate) fn force(&mut self, out: &mut Emitter, marker: Marker) {
        for stream in 0..self.streams.len() {
            if out.batch(stream).len > 0 {
                self.ship(out, stream);
            }
        }
        if out.fault.is_some() {
            return;
        }
        self.ended |= matches!(marker, Marker::End { .. });
        let plan = self.generation.plan();
        for link in &self.links {
            let wanted = match marker {
                Marker::Watermark(Clock::Toward(node), _) => {
                    plan.nodes[node].upstream.contains(&plan.executors[link.to].node)
                }
                _ => true,
            };
            if wanted {
                link.send(&self.generation, self.executor, Body::Marker(marker));
            }
        }
    }

    /// As [`force`](Self::force) if every receiver has credit. Otherwise the executor is woken
    /// when they have.
    pub(crate) fn offer(&mut self, out: &mut Emitter, marker: Marker) -> bool {
        let open = self.links.iter().all(|link| link.window.is_open());
        if open {
            self.force(out, marker);
        }
        open
    }
}

impl Link {
    fn send(&self, generation: &Generation, from: usize, body: Body) {
        generation.ports[self.to].deliver(Envelope { from, body, _credit: self.window.take() });
    }
}

impl Stream {
    /// Swaps the open batch and its picks for those of a shipment that has come back.
    fn seal(&mut self, batch: &mut Batch) -> Arc<Shipment> {
        for shipment in self.sent.extract_if(.., |shipment| Arc::get_mut(shipment).is_some()) {
            self.pace
                .observe(shipment.batch.len, Duration::from_micros(shipment.slowest.swap(0, Relaxed).into()));
            if self.spare.len() < super::mail::CREDITS {
                self.spare.push(shipment);
            }
        }
        let mut shipment = self.spare.pop().unwrap_or_else(|| {
            let picks = self.picks.iter().map(|tasks| vec![Selection::default(); tasks.len()]).collect();
            let batch = Batch { width: batch.width, unread: batch.unread, ..Batch::default() };
            Arc::new(Shipment { batch, picks, ..Shipment::default() })
        });
        let inside = Arc::get_mut(&mut shipment).expect("a spare shipment has no readers");
        std::mem::swap(&mut inside.batch, batch);
        std::mem::swap(&mut inside.picks, &mut self.picks);
        shipment
    }
}

#[cold]
fn refuse_unwired(out: &mut Emitter, stream: usize) {
    let description = out.streams[stream].description.clone();
    let source = Source { component: String::new(), stream: description.name, schema: description.schema };
    let tuple = TupleView { source: &source, batch: out.batch(stream), row: 0 }.to_json().unwrap_or_default();
    out.stop(format!(
        "nothing subscribes to its stream `{}`, so this tuple would be lost: {tuple}",
        source.stream
    ));
}

/// Empties a ledger into one for each spout executor.
fn by_spout(ledger: &mut Ledger) -> BTreeMap<usize, Ledger> {
    let mut reports = BTreeMap::<usize, Ledger>::new();
    let sides: [fn(&mut Ledger) -> &mut Vec<ledger::Entry>; 2] =
        [|ledger| &mut ledger.produced, |ledger| &mut ledger.consumed];
    for side in sides {
        for run in side(ledger).chunk_by(|a, b| a.root.spout() == b.root.spout()) {
            side(reports.entry(run[0].root.spout()).or_default()).extend_from_slice(run);
        }
        side(ledger).clear();
    }
    reports
}
