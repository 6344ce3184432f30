//! One bolt under test: a topology of a fake spout for each of its inputs and a tap on each stream.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::TestRun;
use super::doubles::Fake;
use crate::__private::{Description, Edge, Grouping, StreamDescription};
use crate::{Component, Error, EventTime, Failure, Field, Injection, Node, Schema, Summary, Topology, Tuple};

const BOLT: &str = "bolt";

/// One task of one bolt, with a clock of its own. It is a [`TestRun`] in which the bolt is called
/// `bolt`, and each tuple is executed as it is fed.
///
/// A direct stream needs its receivers, so test a bolt that has one in a [`TestRun`].
#[must_use]
pub struct BoltTest {
    run: TestRun,
    description: Description,
    timed: bool,
}

/// The spout that feeds an input.
fn source(input: &str) -> String {
    format!("input {input}")
}

fn tap(stream: &str) -> String {
    format!("{BOLT}.{stream}")
}

/// Setting up.
impl BoltTest {
    /// A test of the bolt that `make` builds, and builds again after a restart or crash.
    ///
    /// # Panics
    /// It is a spout.
    #[track_caller]
    pub fn new<C: Component>(make: impl Fn() -> C + Send + Sync + 'static) -> Self {
        let description = C::describe();
        assert!(!description.spout, "this is a spout: test it in a `TestRun`, with a `tap` on its stream");
        let (mut nodes, mut edges) = (vec![Node::new::<C>(BOLT)], Vec::new());
        for input in description.inputs.iter().map(|input| input.name) {
            let (from, grouping) = (nodes.len(), Grouping::Global);
            edges.push(Edge { from, stream: "default", to: 0, input, renames: Vec::new(), grouping });
            nodes.push(Node::new::<Fake>(&source(input)));
        }
        let run = TestRun::new(Topology::new("test", nodes, edges, move |_, _| Ok(Box::new(make()))));
        let run = description.inputs.iter().fold(run, |run, input| run.fake_spout(&source(input.name)));
        let ordinary = description.streams.iter().filter(|stream| !stream.direct);
        let run = ordinary.fold(run, |run, stream| run.tap(&tap(stream.name)));
        Self { run, description, timed: false }
    }

    fn with(self, change: impl FnOnce(TestRun) -> TestRun) -> Self {
        Self { run: change(self.run), ..self }
    }

    /// Sets the bolt's options: `.configure(|node| node.tick(Duration::from_secs(5)))`.
    #[track_caller]
    pub fn configure(self, change: impl FnOnce(Node) -> Node) -> Self {
        self.settings(|topology| topology.configure(BOLT, change))
    }

    /// Sets the topology's settings: `.settings(|topology| topology.tuple_timeout(timeout))`.
    #[track_caller]
    pub fn settings(mut self, change: impl FnOnce(Topology) -> Topology) -> Self {
        self.run.rewire(change);
        self
    }

    /// Marks this field of every input as event time.
    #[track_caller]
    pub fn event_time(mut self, field: &str, bounds: impl Into<EventTime>) -> Self {
        let bounds = bounds.into();
        for input in &self.description.inputs {
            let mark = |node: Node| node.event_time("default", field, bounds);
            self.run.rewire(|topology| topology.configure(&source(input.name), mark));
        }
        Self { timed: true, ..self }
    }

    /// Wires the bolt's `failures` stream, so that its failed inputs go there and are acked.
    pub fn wire_failures(self) -> Self {
        self.with(|run| run.tap(&tap("failures")))
    }

    /// As [`TestRun::starting_at`].
    pub fn starting_at(self, time: Duration) -> Self {
        self.with(|run| run.starting_at(time))
    }

    /// As [`TestRun::checkpoints`].
    pub fn checkpoints(self) -> Self {
        self.with(TestRun::checkpoints)
    }

    /// As [`TestRun::background`].
    pub fn background(self) -> Self {
        self.with(|run| run.background(BOLT))
    }

    /// Gives each input the fields that its handler reads. The handler may need more than it names,
    /// so the first tuple, if it comes before anything else, gives its input all of its own.
    #[track_caller]
    fn start(&mut self, first: Option<(&str, Schema)>) -> &mut TestRun {
        for input in self.description.inputs.iter().filter(|_| self.run.simulation.is_none()) {
            let mut fields = Vec::<Field>::new();
            for field in &input.reads {
                if fields.iter().all(|other| other.name() != field.name()) {
                    fields.push(field.clone());
                }
            }
            let schema = match &first {
                Some((name, schema)) if *name == input.name && (input.any || self.timed) => schema.clone(),
                _ => Schema::new("Input", fields),
            };
            let stream = StreamDescription { name: "default", schema, direct: false, required: false };
            self.run.topology =
                self.run.topology.clone().configure(&source(input.name), |node| node.emits(stream));
        }
        self.run.simulation();
        &mut self.run
    }
}

/// Running.
impl BoltTest {
    /// The run itself, for all else that it can do.
    #[track_caller]
    pub fn run(&mut self) -> &mut TestRun {
        self.start(None)
    }

    /// Has the bolt execute a tuple, and returns its number, from 0. Any struct that has the
    /// handler's fields will do.
    ///
    /// # Panics
    /// The bolt has several inputs, or the run has ended.
    #[track_caller]
    pub fn feed<T: Tuple>(&mut self, tuple: T) -> usize {
        let [only] = &self.description.inputs[..] else {
            panic!("this bolt has several inputs: name one with `feed_to`")
        };
        self.feed_to(only.name, tuple)
    }

    /// As [`feed`](Self::feed), to the `#[input]` method of this name.
    #[track_caller]
    pub fn feed_to<T: Tuple>(&mut self, input: &str, tuple: T) -> usize {
        let run = self.start(Some((input, T::schema())));
        let number = run.feed(&source(input), tuple);
        run.settle();
        number
    }

    /// As [`feed`](Self::feed), from a JSON array of the handler's fields or object of them by name.
    #[track_caller]
    pub fn feed_json(&mut self, json: &str) -> usize {
        let [only] = &self.description.inputs[..] else {
            panic!("this bolt has several inputs: name one with `feed_to`")
        };
        let spout = source(only.name);
        let number = self.run().feed_json(&spout, json);
        self.run.settle();
        number
    }

    /// Puts a fault in the way of the next input.
    #[track_caller]
    pub fn inject_once(&mut self, fault: Injection) {
        self.run().inject_once(BOLT, fault);
    }

    /// As [`TestRun::advance`].
    #[track_caller]
    pub fn advance(&mut self, time: Duration) {
        self.run().advance(time);
    }

    /// Ends the input, so that `flush`, `finish` and `cleanup` run.
    ///
    /// # Errors
    /// The bolt has panicked, or failed outside an input.
    #[track_caller]
    pub fn finish(&mut self) -> Result<Summary, Error> {
        self.run().finish()
    }
}

/// Results.
impl BoltTest {
    /// Removes and returns what the bolt has emitted on its first stream, read as [`TestRun::take`] does.
    ///
    /// # Panics
    /// It has no ordinary stream.
    #[track_caller]
    pub fn take<T: DeserializeOwned>(&mut self) -> Vec<T> {
        let first = self.description.streams.iter().filter(|stream| !stream.direct);
        let first = first.min_by_key(|stream| stream.name != "default").expect("this bolt emits nothing");
        self.take_from(first.name)
    }

    /// As [`take`](Self::take), sorted, for results that come in no set order.
    #[track_caller]
    pub fn take_sorted<T: DeserializeOwned + Ord>(&mut self) -> Vec<T> {
        let mut values = self.take();
        values.sort();
        values
    }

    /// As [`take`](Self::take), from the stream of this name.
    #[track_caller]
    pub fn take_from<T: DeserializeOwned>(&mut self, stream: &str) -> Vec<T> {
        self.run().take(&tap(stream))
    }

    /// Removes and returns what the bolt has emitted on the first stream that carries this struct.
    ///
    /// # Panics
    /// None does.
    #[track_caller]
    pub fn emitted<T: Tuple>(&mut self) -> Vec<T::At<'_>> {
        let wanted = T::schema().to_string();
        let streams = self.description.streams.iter().map(|stream| (stream.name, stream.schema.to_string()));
        let mut streams = streams.chain([("failures", crate::Failed::schema().to_string())]);
        let Some((stream, _)) = streams.find(|(_, schema)| *schema == wanted) else {
            panic!("this bolt does not emit `{wanted}`")
        };
        self.run().take_structs::<T>(&tap(stream))
    }

    /// As [`TestRun::acked`].
    #[track_caller]
    pub fn acked(&mut self) -> Vec<usize> {
        self.run().acked()
    }

    /// As [`TestRun::failed`].
    #[track_caller]
    pub fn failed(&mut self) -> Vec<(usize, Failure)> {
        self.run().failed()
    }

    /// As [`TestRun::pending`].
    #[track_caller]
    pub fn pending(&mut self) -> Vec<usize> {
        self.run().pending()
    }
}
