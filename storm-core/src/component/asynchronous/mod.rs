//! Bolts whose input handlers are `async`.
//!
//! Each input is held, copied, and becomes a future that the executor's own thread polls in its
//! `wake` step, so neither the bolt nor its futures need be `Send`. The hold is what makes barriers,
//! watermarks and the end wait for the call, and `max_held` is the cap on calls in flight.

mod reactor;
mod relay;

use std::any::Any;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::oneshot;

use super::call::{Call, Effects, Inputs};
use super::describe::{Hook, OwnStage};
use super::emitter::Emitter;
use super::held::Verdict;
use super::stage::Stage;
use super::table::{Table, Values};
use super::{Component, Context, Failure, FailureKind, HandlerError, HandlerResult, Held, Next, Out};
use crate::tuple::batch::Batch;
use crate::tuple::view::Source;
use crate::tuple::{Kind, key};
use reactor::Reactor;
use relay::Relay;

/// A bolt with `async` inputs. `#[bolt]` implements it.
pub trait AsyncBolt: Component {
    /// Runs the input handler at this index on the only row of `inputs`.
    fn call(
        &self,
        input: usize,
        inputs: Inputs<'_>,
        out: &mut Out<Self>,
    ) -> impl Future<Output = HandlerResult>;

    /// Runs `tick`, `flush` or `commit`, beside the calls in flight.
    fn handle_shared(&self, hook: Hook, call: Call<'_, Self>) -> HandlerResult;
}

/// What runs the tasks of `C`.
pub fn async_stage<C: AsyncBolt>() -> OwnStage {
    OwnStage(|emitter, tasks| {
        Box::new(AsyncStage::<C> {
            tasks: (0..tasks).map(|_| None).collect(),
            values: Table::default(),
            relay: Rc::new(Relay::new(&emitter)),
            out: Out { raw: emitter, ids: Vec::new() },
            spare: Vec::new(),
            edges: HashMap::new(),
            reactor: None,
        })
    })
}

/// What all calls for the rows of one edge have in common.
struct Edge {
    input: usize,
    source: Source,
    kinds: Vec<Kind>,
    columns: Vec<usize>,
    key_columns: Vec<usize>,
    key_kinds: Vec<Kind>,
}

impl Edge {
    fn new<C: Component>(input: usize, source: &Source, columns: &[usize]) -> Self {
        let kinds = source.schema.kinds();
        let key_columns: Vec<_> = C::describe().inputs[input].keys.iter().map(|&key| columns[key]).collect();
        let key_kinds = key_columns.iter().map(|&column| kinds[column]).collect();
        Self { input, source: source.clone(), kinds, columns: columns.to_vec(), key_columns, key_kinds }
    }

    /// A batch of one row, with the id and sender that the row had.
    fn copy(&self, from: &Batch, row: usize) -> Batch {
        let mut batch = Batch { unread: from.unread, ..Batch::new(self.kinds.len(), 1) };
        batch.push(|writer| writer.copy(from, row, &self.kinds));
        (batch.weight, batch.sources) = (from.weight.wrapping_add(row as u64), vec![(0, from.source(row))]);
        batch
    }
}

/// A call that has ended.
struct Ended<C: Component> {
    hold: u64,
    verdict: Verdict,
    key: Option<Vec<u8>>,
    out: Box<Out<C>>,
}

type InFlight<C> = Pin<Box<dyn Future<Output = Ended<C>>>>;

struct Task<C: Component> {
    calls: FuturesUnordered<InFlight<C>>,
    /// Kept outside the futures, so that a panic is not taken for a dropped input.
    holds: HashMap<u64, Held>,
    /// For each key with a call in flight: the hold of its last, and what closes when that ends.
    last: HashMap<Vec<u8>, (u64, oneshot::Receiver<()>)>,
    instance: Rc<C>,
    context: Option<Rc<Context>>,
}

struct AsyncStage<C: Component> {
    tasks: Vec<Option<Task<C>>>,
    /// Always empty: these bolts have no `#[state]`.
    values: Table<C::State>,
    out: Out<C>,
    relay: Rc<Relay>,
    /// The `Out`s of calls that have ended.
    #[allow(clippy::vec_box)]
    spare: Vec<Box<Out<C>>>,
    /// By the address of the edge's source in the plan, which outlives this.
    edges: HashMap<*const Source, Rc<Edge>>,
    reactor: Option<Reactor>,
}

fn live<C: Component>(task: &mut Option<Task<C>>) -> &mut Task<C> {
    task.as_mut().expect("a task is called only while it has an instance")
}

/// Awaits `call` for as long as `limit`, not counting the time for which an `emit` blocks the thread.
async fn within(limit: Duration, relay: &Relay, call: impl Future<Output = HandlerResult>) -> Verdict {
    let (mut call, mut left) = (pin!(call), limit);
    while left >= limit.min(Duration::from_millis(1)) {
        let blocked = relay.blocked();
        match tokio::time::timeout(left, &mut call).await {
            Ok(result) => return result.map_err(|error| (FailureKind::Error, error.0)),
            Err(_) => left = relay.blocked().saturating_sub(blocked),
        }
    }
    Err((FailureKind::Timeout, format!("its call was still in flight after the timeout of {limit:?}")))
}

impl<C: AsyncBolt> AsyncStage<C> {
    /// Holds rows, and makes a call of each. They first run in the `wake` that this asks for.
    fn start(
        &mut self,
        task: usize,
        input: usize,
        inputs: Inputs<'_>,
        effects: Effects<'_>,
    ) -> HandlerResult {
        let Self { tasks, out, values, relay, spare, edges, .. } = self;
        let task = live(&mut tasks[task]);
        let source = inputs.view(0).source;
        let edge =
            edges.entry(source).or_insert_with(|| Rc::new(Edge::new::<C>(input, source, inputs.columns)));
        let context = task.context.get_or_insert_with(|| Rc::new(inputs.context.clone()));
        inputs.context.waker().wake_by_ref();

        Call { inputs, effects, out, values }.each(|row, main| {
            let held = inputs.hold(row, main);
            // The call has a timeout of its own, which does not run while it waits for its key.
            held.extend(Duration::MAX);
            let hold = held.id;
            task.holds.insert(hold, held);

            let (ending, ended) = oneshot::channel();
            let key = (!edge.key_columns.is_empty()).then(|| {
                let mut key = Vec::new();
                key::encode(inputs.batch, &edge.key_columns, &edge.key_kinds, row, &mut key);
                key
            });
            let before = key.clone().and_then(|key| task.last.insert(key, (hold, ended)));
            let mut out = spare
                .pop()
                .unwrap_or_else(|| Box::new(Out { raw: relay.emitter(&main.raw), ids: Vec::new() }));
            relay::begin(&mut out.raw, &main.raw);

            let batch = edge.copy(inputs.batch, row);
            let (bolt, edge, context, relay) =
                (Rc::clone(&task.instance), Rc::clone(edge), Rc::clone(context), Rc::clone(relay));
            task.calls.push(Box::pin(async move {
                let _ending = ending;
                if let Some((_, ended)) = before {
                    let _ = ended.await;
                }
                let inputs = Inputs {
                    columns: &edge.columns,
                    source: Some(&edge.source),
                    ..Inputs::new(&context, &batch)
                };
                let verdict =
                    within(context.call_timeout, &relay, bolt.call(edge.input, inputs, &mut out)).await;
                Ended { hold, verdict, key, out }
            }));
            Ok(())
        })
    }

    /// Takes the calls that can go on as far as they get, and settles the inputs of those that end.
    fn poll_calls(&mut self, task: usize, context: &Context) {
        let Self { tasks, out: main, relay, spare, .. } = self;
        let task = live(&mut tasks[task]);
        let mut waker = std::task::Context::from_waker(context.waker());
        loop {
            relay.swap(&mut main.raw);
            let polled = catch_unwind(AssertUnwindSafe(|| task.calls.poll_next_unpin(&mut waker)));
            relay.swap(&mut main.raw);
            let Poll::Ready(Some(Ended { hold, verdict, key, mut out })) =
                polled.unwrap_or_else(|panic| resume_unwind(panic))
            else {
                break;
            };
            relay::end(&mut out.raw, &mut main.raw);
            spare.push(out);
            if let Some(key) = key.filter(|key| task.last.get(key).is_some_and(|&(last, _)| last == hold)) {
                task.last.remove(&key);
            }
            if let Some(mut held) = task.holds.remove(&hold) {
                held.settle(verdict);
            }
        }
        // Under a test nothing else drives tokio, whose timers are a millisecond apart.
        if context.is_simulated() && !task.calls.is_empty() {
            main.wake_after(Duration::from_millis(1));
        }
    }

    /// A way into tokio, with its clock up to date.
    fn tokio(&mut self, context: &Context) -> Result<tokio::runtime::Handle, HandlerError> {
        let now = self.out.raw.now;
        let reactor = match &mut self.reactor {
            Some(reactor) => reactor,
            None => self.reactor.insert(Reactor::new(context.is_simulated(), now)?),
        };
        Ok(reactor.at(now))
    }
}

impl<C: AsyncBolt> Stage for AsyncStage<C> {
    fn emitter(&mut self) -> &mut Emitter {
        &mut self.out.raw
    }

    fn construct(
        &mut self,
        context: &Context,
        build: &dyn Fn() -> Result<Box<dyn Any>, HandlerError>,
    ) -> Result<Box<dyn Any>, HandlerError> {
        let tokio = self.tokio(context)?;
        let _inside = tokio.enter();
        build()
    }

    fn replace(&mut self, task: usize, instance: Option<Box<dyn Any>>) -> Option<Box<dyn Any>> {
        let new = instance.map(|any| Task {
            calls: FuturesUnordered::new(),
            holds: HashMap::new(),
            last: HashMap::new(),
            instance: any.downcast::<C>().expect("a node's constructor builds its component").into(),
            context: None,
        });
        let _inside = self.reactor.as_ref().map(|reactor| reactor.handle().enter());
        let Task { calls, instance, .. } = std::mem::replace(&mut self.tasks[task], new)?;
        drop(calls);
        Some(Box::new(Rc::into_inner(instance)?))
    }

    fn values(&mut self, _: usize) -> &mut dyn Values {
        &mut self.values
    }

    fn handle(&mut self, task: usize, hook: Hook, inputs: Inputs<'_>, effects: Effects<'_>) -> HandlerResult {
        let effects = Effects { keys: effects.keys, save: effects.save };
        if let Hook::Input(input) = hook {
            return self.start(task, input, inputs, effects);
        }
        let tokio = self.tokio(inputs.context)?;
        let _inside = tokio.enter();
        if hook == Hook::Wake {
            self.poll_calls(task, inputs.context);
            return Ok(());
        }
        let (task, call) = (
            live(&mut self.tasks[task]),
            Call { inputs, effects, out: &mut self.out, values: &mut self.values },
        );
        if matches!(hook, Hook::Tick | Hook::Flush | Hook::Commit | Hook::Gathered) {
            return task.instance.handle_shared(hook, call);
        }
        // The others wait for all calls, but for the `cleanup` of a run that is cut short.
        task.calls.clear();
        Rc::get_mut(&mut task.instance).expect("only calls share the bolt").handle(hook, call)
    }

    // The rest is for spouts.
    fn poll(&mut self, _: usize, _: &Context) -> Result<Next, HandlerError> {
        Ok(Next::Done)
    }

    fn ack(&mut self, _: usize, _: &Context, _: &mut std::slice::Iter<'_, u32>) -> HandlerResult {
        Ok(())
    }

    fn fail(&mut self, _: usize, _: &Context, _: usize, _: Failure) -> HandlerResult {
        Ok(())
    }

    fn position(&mut self, _: usize, _: usize) -> String {
        String::new()
    }

    fn move_id(&mut self, _: usize, _: usize) {}
}
