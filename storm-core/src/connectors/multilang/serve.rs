//! A Rust component as a shell component of a Java topology.
//!
//! The component runs in a small topology of its own, between a spout and a bolt that speak the
//! protocol, so its state, timers, ticks and held inputs work as they do anywhere else.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Stdout, Write};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use parking_lot::Mutex;
use serde_json::Value;

use super::codec::{self, HEARTBEAT, Handshake, Input, Message, TICK, Verb};
use crate::__private::{Edge, Grouping, StreamDescription};
use crate::{
    Component, Context, Error, Failure, HandlerError, Held, Next, Node, Out, Schema, Topology, Tree,
    TupleView, bolt, spout,
};

/// How many tuples wait between Storm and the component.
const QUEUE: usize = 1024;

/// Storm's end of standard output, and its ids for the inputs that are running.
struct Parent {
    stdout: Mutex<BufWriter<Stdout>>,
    ids: Mutex<HashMap<Tree, Value>>,
}

impl Parent {
    fn connect() -> Result<(Arc<Self>, Handshake), Error> {
        let handshake = codec::accept(&mut io::stdin().lock(), io::stdout()).map_err(broken)?;
        Ok((
            Arc::new(Self { stdout: Mutex::new(BufWriter::new(io::stdout())), ids: Mutex::default() }),
            handshake,
        ))
    }

    fn say(&self, message: &Message) -> io::Result<()> {
        codec::write(&mut *self.stdout.lock(), message)
    }

    fn flush(&self) -> io::Result<()> {
        self.stdout.lock().flush()
    }

    /// Shows an error among the component's in Storm.
    fn report<T>(&self, result: Result<T, Error>) -> Result<(), Error> {
        result
            .map(drop)
            .inspect_err(|error| drop(self.say(&Message::error(error)).and_then(|()| self.flush())))
    }
}

#[allow(clippy::needless_pass_by_value)]
fn broken(error: io::Error) -> Error {
    Error::System(format!("cannot talk to Storm: {error}"))
}

fn emit_of(tuple: TupleView<'_>) -> Result<Message, HandlerError> {
    let values: Vec<_> = tuple.values().collect::<Result<_, _>>()?;
    let (stream, tuple) = (Some(tuple.stream().to_owned()), Some(serde_json::value::to_raw_value(&values)?));
    Ok(Message { stream, tuple, need_task_ids: Some(false), ..Message::new(Verb::Emit) })
}

/// Edges from node 0 to node 1 for each stream of `C`, which Storm must have declared alike.
fn outputs<C: Component>(storm: &Handshake) -> Result<Vec<Edge>, Error> {
    let edge = |stream: &StreamDescription| {
        let fields: Vec<_> = stream.schema.fields().iter().map(crate::Field::name).collect();
        let problem = match storm.context.outputs.get(stream.name) {
            _ if stream.direct => "is direct, which a shell component cannot serve".to_owned(),
            Some(declared) if *declared == fields => {
                return Ok(edge(0, stream.name, 1, "default"));
            }
            Some(declared) => format!("has fields {fields:?}, but the Java topology declares {declared:?}"),
            None => "is not declared in the Java topology".to_owned(),
        };
        Err(Error::Invalid(vec![format!("stream `{}` {problem}", stream.name)]))
    };
    C::describe().streams.iter().map(edge).collect()
}

fn edge(from: usize, stream: &'static str, to: usize, input: &'static str) -> Edge {
    Edge { from, stream, to, input, renames: Vec::new(), grouping: Grouping::Global }
}

/// Runs a bolt as a shell component of a Java topology, until Storm closes standard input. Nothing
/// else may write to standard output.
///
/// Fields are matched by name. Where the bolt has several inputs, each takes the stream or the
/// component of its own name. Its `#[state]` is not checkpointed, and Storm's groupings must keep its keys together.
///
/// # Errors
/// The Java topology declares other streams, the protocol breaks, or the bolt panics.
pub fn serve_bolt<C: Component>(make: impl Fn(&Handshake) -> C + Send + Sync + 'static) -> Result<(), Error> {
    let (parent, storm) = Parent::connect()?;
    let result = outputs::<C>(&storm).and_then(|mut edges| {
        let mut inputs = Node::new::<FromStorm>("storm_in");
        let mut names = Vec::new();
        for input in C::describe().inputs {
            if input.any {
                let mistake =
                    "a bolt that takes `TupleView` cannot be served, since Storm gives no field types";
                return Err(Error::Invalid(vec![mistake.to_owned()]));
            }
            let schema = Schema::new(input.name, input.reads);
            inputs =
                inputs.emits(StreamDescription { name: input.name, schema, direct: false, required: false });
            edges.push(edge(2, input.name, 0, input.name));
            names.push(input.name);
        }
        let nodes =
            vec![Node::new::<C>(&storm.context.componentid), Node::new::<ToStorm>("storm_out"), inputs];
        let parent = Arc::clone(&parent);
        let build = move |node: usize, task: &Context| -> Result<Box<dyn Any>, HandlerError> {
            Ok(match node {
                0 => Box::new(make(&storm)),
                1 => Box::new(ToStorm(Arc::clone(&parent))),
                _ => Box::new(FromStorm::new(&parent, &storm, names.clone(), task)?),
            })
        };
        // Storm times tuples out itself.
        Topology::new("shell", nodes, edges, build).tuple_timeout(Duration::from_secs(3600)).run()
    });
    parent.report(result)
}

struct FromStorm {
    parent: Arc<Parent>,
    inputs: Receiver<io::Result<Input>>,
    fields: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    names: Vec<&'static str>,
    /// Each running input's tree and Storm's id for it, by the id that is tracked here.
    running: HashMap<u64, (Tree, Value)>,
    next: u64,
}

impl FromStorm {
    fn new(
        parent: &Arc<Parent>,
        storm: &Handshake,
        names: Vec<&'static str>,
        task: &Context,
    ) -> io::Result<Self> {
        let ((sender, inputs), waker) = (crossbeam_channel::bounded(QUEUE), task.waker().clone());
        let heart = Arc::clone(parent);
        std::thread::Builder::new().name("stdin".to_owned()).spawn(move || {
            while let Some(input) = codec::read::<Input>(&mut io::stdin().lock()).transpose() {
                if input.as_ref().is_ok_and(|input| input.stream == HEARTBEAT) {
                    let _ = heart.say(&Message::new(Verb::Sync)).and_then(|()| heart.flush());
                } else if sender.send(input).is_err() {
                    break;
                }
                waker.wake_by_ref();
            }
            drop(sender);
            waker.wake();
        })?;
        let (parent, fields) = (Arc::clone(parent), storm.context.inputs.clone());
        Ok(Self { parent, inputs, fields, names, running: HashMap::new(), next: 0 })
    }

    fn emit(&self, input: &Input, out: &mut Out<Self>) -> Result<(), HandlerError> {
        let (component, stream) = (input.comp.as_deref().unwrap_or_default(), input.stream.as_str());
        let named = |wanted: &str| self.names.iter().find(|&&name| name == wanted);
        let name = named(stream)
            .or_else(|| named(component))
            .or(self.names.first().filter(|_| self.names.len() == 1));
        let name = name
            .ok_or_else(|| format!("no input is named after stream `{stream}` or component `{component}`"))?;
        let fields = self.fields.get(component).and_then(|streams| streams.get(stream)).into_iter().flatten();
        let object: BTreeMap<_, _> = fields.zip(&input.tuple).collect();
        out.emit_json(name, None, &serde_json::to_string(&object)?)?;
        Ok(())
    }

    fn settle(&mut self, id: u64, verb: Verb) -> io::Result<()> {
        let Some((tree, id)) = self.running.remove(&id) else { return Ok(()) };
        self.parent.ids.lock().remove(&tree);
        self.parent.say(&Message::about(verb, id))
    }
}

#[spout(dynamic)]
impl FromStorm {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Result<Next, HandlerError> {
        let input = match self.inputs.try_recv() {
            Ok(input) => input?,
            Err(end) => {
                self.parent.flush()?;
                out.wake_after(Duration::MAX);
                return Ok(if end == TryRecvError::Empty { Next::Idle } else { Next::Done });
            }
        };
        if input.stream == TICK {
            self.parent.say(&Message::about(Verb::Ack, input.id))?;
            return Ok(Next::More);
        }
        self.next += 1;
        let mut out = out.with_id(self.next);
        let tree = out.trees().next().ok_or("a tracked tuple has a tree")?;
        self.parent.ids.lock().insert(tree, input.id.clone());
        // A tuple that does not fit shows that the two topologies disagree, and no retry mends that.
        self.emit(&input, &mut out)?;
        self.running.insert(self.next, (tree, input.id));
        Ok(Next::More)
    }

    fn ack(&mut self, id: u64) -> io::Result<()> {
        self.settle(id, Verb::Ack)
    }

    fn fail(&mut self, id: u64, why: Failure) -> io::Result<()> {
        self.parent.say(&Message::error(why))?;
        self.settle(id, Verb::Fail)
    }

    fn close(&mut self) -> io::Result<()> {
        self.parent.flush()
    }
}

struct ToStorm(Arc<Parent>);

#[bolt]
impl ToStorm {
    fn execute(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) -> Result<(), HandlerError> {
        let mut message = emit_of(tuple)?;
        // Locked while it is written, so that no anchor is failed in between, which Storm would refuse.
        let ids = self.0.ids.lock();
        message.anchors = Some(out.trees().filter_map(|tree| ids.get(&tree).cloned()).collect());
        out.wake_after(Duration::ZERO);
        Ok(self.0.say(&message)?)
    }

    fn wake(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Runs a spout as a shell component of a Java topology, until Storm closes standard input. Nothing
/// else may write to standard output.
///
/// It hears `ack` and `fail` as Storm decides. Its share of the input must come from the handshake's task id.
///
/// # Errors
/// The Java topology declares other streams, the protocol breaks, or the spout panics.
pub fn serve_spout<C: Component>(
    make: impl Fn(&Handshake) -> C + Send + Sync + 'static,
) -> Result<(), Error> {
    let (parent, storm) = Parent::connect()?;
    let result = outputs::<C>(&storm).and_then(|edges| {
        let nodes = vec![Node::new::<C>(&storm.context.componentid), Node::new::<Offer>("storm_out")];
        let (sender, offers) = crossbeam_channel::bounded(QUEUE);
        let build = move |node: usize, _: &Context| -> Result<Box<dyn Any>, HandlerError> {
            Ok(if node == 0 { Box::new(make(&storm)) } else { Box::new(Offer(sender.clone())) })
        };
        let running =
            Topology::new("shell", nodes, edges, build).tuple_timeout(Duration::from_secs(3600)).start()?;
        let (handle, parent) = (running.handle().clone(), Arc::clone(&parent));
        let answers = std::thread::Builder::new().name("stdin".to_owned()).spawn(move || {
            let result = answer(&parent, &offers, &handle);
            handle.abort();
            result
        });
        let answers = answers.map_err(broken)?;
        match running.wait() {
            // Storm goes on asking a spout that has ended.
            Ok(_) | Err(Error::Unfinished { .. }) => answers.join().unwrap_or(Ok(())).map_err(broken),
            Err(error) => Err(error),
        }
    });
    parent.report(result)
}

/// Answers Storm's commands until it has no more.
fn answer(parent: &Parent, offers: &Receiver<(Message, Held, bool)>, run: &crate::Handle) -> io::Result<()> {
    let (mut pending, mut next) = (HashMap::new(), 0u64);
    while let Some(command) = codec::read::<Message>(&mut io::stdin().lock())? {
        let held: Option<Held> = command.id.as_ref().and_then(|id| pending.remove(id.as_str()?));
        match (command.command, held) {
            (Verb::Ack, Some(held)) => held.ack(),
            (Verb::Fail, Some(held)) => held.fail("Storm failed it"),
            (Verb::Activate, _) => run.activate(),
            (Verb::Deactivate, _) => run.deactivate(),
            // Storm counts max pending only between commands, so a batch stays small.
            (Verb::Next, _) => {
                for (message, held, tracked) in offers.try_iter().take(16) {
                    next += 1;
                    parent.say(&Message { id: tracked.then(|| next.to_string().into()), ..message })?;
                    if tracked { drop(pending.insert(next.to_string(), held)) } else { held.ack() }
                }
            }
            _ => {}
        }
        parent.say(&Message::new(Verb::Sync))?;
        parent.flush()?;
    }
    Ok(())
}

struct Offer(Sender<(Message, Held, bool)>);

#[bolt]
impl Offer {
    fn execute(&mut self, tuple: TupleView<'_>, held: Held, out: &mut Out<Self>) -> Result<(), HandlerError> {
        Ok(self.0.send((emit_of(tuple)?, held, out.trees().next().is_some()))?)
    }
}
