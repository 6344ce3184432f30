//! Turns a topology into tasks, executors and threads, with every name resolved to a position.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::edge::{Choose, Edge, Grouping};
use super::node::Node;
use super::{EventTime, Retry, Topology, validate};
use crate::component::describe::{Hook, StreamDescription};
use crate::component::{RunInfo, Subscription};
use crate::tuple::view::Source;
use crate::tuple::{Failed, Field, Kind, TaskId, Tuple};

/// A grouping, with its fields as columns.
#[derive(Clone)]
pub(crate) enum Route {
    Shuffle,
    /// Shuffle among the tasks in the sender's worker, if there are any.
    Local,
    /// Shuffle among the tasks on the sender's thread.
    Fused,
    Fields(Vec<usize>),
    PartialKey(Vec<usize>),
    All,
    Global,
    Direct,
    Custom(Choose),
}

pub(crate) struct EdgePlan {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) stream: usize,
    pub(crate) input: usize,
    pub(crate) route: Route,
    /// The stream's column for each field that the input reads, and for each of its keys.
    pub(crate) columns: Vec<usize>,
    pub(crate) key_columns: Vec<usize>,
    pub(crate) source: Source,
}

/// The column that a node marks as event time.
#[derive(Clone, Copy)]
pub(crate) struct TimeColumn {
    pub(crate) stream: usize,
    pub(crate) column: usize,
    pub(crate) bounds: EventTime,
}

#[derive(Default)]
#[allow(clippy::struct_excessive_bools)]
pub(crate) struct NodePlan {
    pub(crate) tasks: Range<TaskId>,
    pub(crate) executors: Range<usize>,
    /// The last is `failures`.
    pub(crate) streams: Vec<StreamDescription>,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
    /// Itself and every node that it gets tuples from, however indirectly.
    pub(crate) upstream: BTreeSet<usize>,
    pub(crate) key: Vec<Kind>,
    /// The positions in the key that place it on a task. With none, the first task has all keys.
    pub(crate) placed_by: Vec<usize>,
    pub(crate) retry: Option<Retry>,
    /// Its tuples' trees can reach checkpointed state, so a replay could count twice.
    pub(crate) rolls_back: bool,
    pub(crate) time: Option<TimeColumn>,
    /// Each of its tasks emits each source partition's tuples in their order.
    pub(crate) in_order: bool,
}

pub(crate) struct ExecutorPlan {
    pub(crate) node: usize,
    pub(crate) tasks: Range<TaskId>,
    pub(crate) thread: usize,
    pub(crate) worker: usize,
}

pub(crate) struct Plan {
    pub(crate) topology: Topology,
    pub(crate) nodes: Vec<NodePlan>,
    pub(crate) edges: Vec<EdgePlan>,
    /// Senders come before their receivers.
    pub(crate) executors: Vec<ExecutorPlan>,
    /// The executors of each thread: one, then those fused onto it.
    pub(crate) threads: Vec<Vec<usize>>,
    pub(crate) info: Arc<RunInfo>,
}

impl Plan {
    /// Plans a run, or lists all that is wrong with it.
    pub(crate) fn new(topology: Topology, checkpoints: bool) -> Result<Self, Vec<String>> {
        let mut mistakes = topology.mistakes.clone();
        let mut nodes: Vec<_> = topology.nodes.iter().map(|node| plan_node(node, &mut mistakes)).collect();
        let mut edges = Vec::new();
        for edge in &topology.edges {
            match plan_edge(&topology, &nodes, edge) {
                Ok(planned) => {
                    nodes[edge.from].outputs.push(edges.len());
                    nodes[edge.to].inputs.push(edges.len());
                    edges.push(planned);
                }
                Err(mistake) => mistakes.push(mistake),
            }
        }
        validate::numbers(&topology, &mut mistakes);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let mut subscriptions = BTreeMap::<_, Vec<_>>::new();
        for edge in &edges {
            let (bolt, Source { component, stream, schema }) =
                (&topology.nodes[edge.to], edge.source.clone());
            let reads = bolt.description.inputs[edge.input].reads.iter().map(Field::name).collect();
            subscriptions.entry(bolt.name.clone()).or_default().push(Subscription {
                component,
                stream,
                schema,
                reads,
            });
        }
        let info = Arc::new(RunInfo {
            subscriptions,
            topology: topology.name.clone(),
            tasks: BTreeMap::new(),
            checkpoints,
            tuple_timeout: topology.settings.tuple_timeout,
        });
        let mut plan = Self { topology, nodes, edges, executors: Vec::new(), threads: Vec::new(), info };
        let order = plan.order().map_err(|mistake| vec![mistake])?;
        plan.place(&order);
        plan.spread();
        plan.trace(&order);
        plan.choose_recovery();
        validate::plan(&mut plan, &mut mistakes);
        if mistakes.is_empty() { Ok(plan) } else { Err(mistakes) }
    }

    pub(crate) fn node(&self, index: usize) -> &Node {
        &self.topology.nodes[index]
    }

    pub(crate) fn spouts(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.node(node).description.spout)
    }

    /// `node` and every node that its tuples can reach.
    pub(crate) fn downstream(&self, node: usize) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(move |&other| self.nodes[other].upstream.contains(&node))
    }

    /// The nodes, from `node` on, that mark event time.
    pub(crate) fn clocks(&self, node: usize) -> impl Iterator<Item = usize> {
        self.downstream(node).filter(|&other| self.nodes[other].time.is_some())
    }

    /// Whether watermarks leave `node`.
    pub(crate) fn is_timed(&self, node: usize) -> bool {
        self.nodes[node].upstream.iter().any(|&other| self.nodes[other].time.is_some())
    }

    /// The executors that can send to `executor`.
    pub(crate) fn senders(&self, executor: usize) -> BTreeSet<usize> {
        let edges = self.nodes[self.executors[executor].node].inputs.iter().map(|&edge| &self.edges[edge]);
        edges.flat_map(|edge| self.linked(edge, edge.from, executor)).collect()
    }

    /// The executors of `node`, at one end of `edge`, that are linked to `executor` at the other.
    pub(crate) fn linked(
        &self,
        edge: &EdgePlan,
        node: usize,
        executor: usize,
    ) -> impl Iterator<Item = usize> {
        let (fused, thread) = (matches!(edge.route, Route::Fused), self.executors[executor].thread);
        self.nodes[node]
            .executors
            .clone()
            .filter(move |&other| !fused || self.executors[other].thread == thread)
    }

    /// The node that has a task.
    pub(crate) fn node_of(&self, task: TaskId) -> &Node {
        self.node(self.nodes.iter().position(|node| node.tasks.contains(&task)).unwrap_or_default())
    }

    pub(crate) fn failures_are_wired(&self, node: usize) -> bool {
        let node = &self.nodes[node];
        node.outputs.iter().any(|&edge| self.edges[edge].stream + 1 == node.streams.len())
    }

    /// The nodes, senders first.
    fn order(&self) -> Result<Vec<usize>, String> {
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.inputs.len()).collect();
        let mut order: Vec<_> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            next += 1;
            for to in self.nodes[node].outputs.iter().map(|&edge| self.edges[edge].to) {
                waiting[to] -= 1;
                order.extend((waiting[to] == 0).then_some(to));
            }
        }
        match waiting.iter().position(|&inputs| inputs > 0) {
            Some(node) => Err(format!("`{}` is in or after a cycle", self.node(node).name)),
            None => Ok(order),
        }
    }

    /// Numbers the tasks and deals them to executors and threads, as Storm does.
    fn place(&mut self, order: &[usize]) {
        let mut counts = vec![(0, 0); self.nodes.len()];
        let mut hosts = vec![None; self.nodes.len()];
        for &index in order {
            let node = &self.topology.nodes[index];
            let executors = node.executors.unwrap_or(1);
            counts[index] = (executors, node.tasks.unwrap_or(executors));
            // With a second input, a bolt could wait for its own thread.
            if let [edge] = self.nodes[index].inputs[..] {
                let from = self.edges[edge].from;
                if matches!(self.topology.edges[edge].grouping, Grouping::None)
                    && !self.node(from).description.own_thread
                    && node.executors.is_none_or(|executors| executors == counts[from].0)
                    && node.tasks.is_none_or(|tasks| tasks == counts[from].1)
                {
                    (counts[index], hosts[index]) = (counts[from], Some(from));
                    self.edges[edge].route = Route::Fused;
                }
            }
        }

        let mut by_name = order.to_vec();
        by_name.sort_by_key(|&node| &self.topology.nodes[node].name);
        let info = Arc::get_mut(&mut self.info).expect("no task has it yet");
        let (mut task, mut thread) = (1, 0);
        let mut first_thread = vec![0; self.nodes.len()];
        for node in by_name {
            self.nodes[node].tasks = task..task + counts[node].1;
            info.tasks.insert(self.topology.nodes[node].name.clone(), self.nodes[node].tasks.clone());
            task += counts[node].1;
            first_thread[node] = thread;
            thread += if hosts[node].is_some() { 0 } else { counts[node].0 };
        }

        self.threads = vec![Vec::new(); thread];
        for &node in order {
            first_thread[node] = first_thread[hosts[node].unwrap_or(node)];
            let (executors, tasks) = counts[node];
            self.nodes[node].executors = self.executors.len()..self.executors.len() + executors;
            let mut start = self.nodes[node].tasks.start;
            for index in 0..executors {
                let end = start + tasks / executors + usize::from(index < tasks % executors);
                let thread = first_thread[node] + index;
                self.threads[thread].push(self.executors.len());
                self.executors.push(ExecutorPlan { node, tasks: start..end, thread, worker: 0 });
                start = end;
            }
        }
    }

    /// Deals threads to workers in turn, as Storm's even scheduler does. One that must be in the
    /// first worker takes one of that worker's turns.
    fn spread(&mut self) {
        let is_tied = |&executor: &usize| self.node(self.executors[executor].node).description.first_worker;
        let (tied, free): (Vec<_>, Vec<_>) =
            self.threads.iter().partition(|thread| thread.iter().any(is_tied));
        let workers = self.topology.settings.workers;
        let turns = (0..).filter(|turn| workers == 1 || turn % workers != 0 || turn / workers >= tied.len());
        for (thread, turn) in free.into_iter().zip(turns) {
            thread.iter().for_each(|&executor| self.executors[executor].worker = turn % workers);
        }
    }

    /// Follows tuples from the spouts: where they can have been, and whether they keep their order.
    fn trace(&mut self, order: &[usize]) {
        // Each partition passes through a single task of the node, in order.
        let mut in_one_task = vec![true; self.nodes.len()];
        for &index in order {
            let node = &self.nodes[index];
            let mut upstream = BTreeSet::from([index]);
            let mut in_order = !self.node(index).description.inputs.iter().any(|input| input.holds);
            for edge in node.inputs.iter().map(|&edge| &self.edges[edge]) {
                in_order &= in_one_task[edge.from] && upstream.is_disjoint(&self.nodes[edge.from].upstream);
                upstream.extend(&self.nodes[edge.from].upstream);
                in_one_task[index] &= match edge.route {
                    Route::Global => true,
                    Route::Fused => node.tasks.len() == node.executors.len(),
                    _ => node.tasks.len() == 1,
                };
            }
            in_one_task[index] &= in_order;
            (self.nodes[index].upstream, self.nodes[index].in_order) = (upstream, in_order);
        }
    }

    /// Decides for each spout whether its failed tuples roll the run back, are retried, or are its own affair.
    fn choose_recovery(&mut self) {
        for spout in self.spouts().collect::<Vec<_>>() {
            let reached: Vec<_> = self.downstream(spout).collect();
            let bolts = || {
                reached
                    .iter()
                    .filter(|&&node| node != spout)
                    .map(|&node| (node, &self.node(node).description))
            };
            let stateful = bolts().any(|(_, bolt)| bolt.is_stateful());
            let can_fail = bolts().any(|(node, bolt)| {
                bolt.inputs.iter().any(|input| input.fallible) && !self.failures_are_wired(node)
            }) || bolts().any(|(node, _)| self.node(node).restart.is_some());
            // Nobody asked for these replays, so they must not be able to change a total.
            let sums = bolts().any(|(_, bolt)| !bolt.key().is_empty() || bolt.has(Hook::Finish));
            let by_default = self.node(spout).description.retries && can_fail && !sums;
            if stateful && self.info.checkpoints {
                reached.iter().for_each(|&node| self.nodes[node].rolls_back = true);
            } else {
                self.nodes[spout].retry = self.node(spout).retry.or(by_default.then(Retry::default));
            }
        }
    }
}

fn plan_node(node: &Node, mistakes: &mut Vec<String>) -> NodePlan {
    let mut streams = node.description.streams.clone();
    streams.push(StreamDescription {
        name: "failures",
        schema: Failed::schema(),
        direct: false,
        required: false,
    });
    let time = node.event_time.as_ref().and_then(|time| {
        let found = streams.iter().position(|stream| stream.name == time.stream).and_then(|stream| {
            let schema = &streams[stream].schema;
            let column = schema.position(&time.field)?;
            let is_integer = matches!(schema.fields[column].kind, Kind::Signed | Kind::Unsigned);
            is_integer.then_some(TimeColumn { stream, column, bounds: time.bounds })
        });
        if found.is_none() {
            mistakes.push(format!(
                "`{}` has no integer field `{}` on stream `{}` to mark as event time",
                node.name, time.field, time.stream
            ));
        }
        found
    });
    let key = node.description.key().iter().map(|field| field.kind).collect();
    NodePlan { streams, time, key, ..NodePlan::default() }
}

/// `topology!` has checked all this at compile time, unless a node was replaced since.
fn plan_edge(topology: &Topology, nodes: &[NodePlan], edge: &Edge) -> Result<EdgePlan, String> {
    let (from, to) = (&topology.nodes[edge.from], &topology.nodes[edge.to]);
    let streams = &nodes[edge.from].streams;
    let stream = streams.iter().position(|stream| stream.name == edge.stream);
    let stream = stream.ok_or_else(|| format!("`{}` has no stream `{}`", from.name, edge.stream))?;
    let inputs = &to.description.inputs;
    let input = inputs.iter().position(|input| input.name == edge.input).or((inputs.len() == 1).then_some(0));
    let input = input.ok_or_else(|| format!("`{}` has no input `{}`", to.name, edge.input))?;
    if streams[stream].direct != matches!(edge.grouping, Grouping::Direct) {
        return Err(format!(
            "`{} -> {}` needs both a direct stream and `direct`, or neither",
            from.name, to.name
        ));
    }

    let schema = &streams[stream].schema;
    let column = |name: &str| {
        let name = edge.renames.iter().find(|(seen, _)| *seen == name).map_or(name, |(_, own)| own);
        schema.position(name).ok_or_else(|| {
            format!("`{}` needs field `{name}`, but `{}` emits `{schema}`", to.name, from.name)
        })
    };
    let read = |field: &Field| {
        let column = column(field.name)?;
        if schema.fields[column].type_id == field.type_id {
            return Ok(column);
        }
        Err(format!("`{}` reads `{field}`, but `{}` emits `{schema}`", to.name, from.name))
    };
    let columns: Vec<_> = inputs[input].reads.iter().map(read).collect::<Result<_, _>>()?;
    let key_columns: Vec<_> = inputs[input].keys.iter().map(|&key| columns[key]).collect();
    let grouped = |names: &[&str]| -> Result<Vec<usize>, String> {
        let mut columns: Vec<_> = names.iter().map(|name| column(name)).collect::<Result<_, _>>()?;
        // In the handler's order, so that all of a bolt's inputs hash one key alike.
        columns.sort_by_key(|column| key_columns.iter().position(|key| key == column));
        Ok(columns)
    };
    let route = match &edge.grouping {
        Grouping::Shuffle | Grouping::None => Route::Shuffle,
        Grouping::LocalOrShuffle => Route::Local,
        Grouping::Fields(names) => Route::Fields(grouped(names)?),
        Grouping::PartialKey(names) => Route::PartialKey(grouped(names)?),
        Grouping::All => Route::All,
        Grouping::Global => Route::Global,
        Grouping::Direct => Route::Direct,
        Grouping::Custom(custom) => Route::Custom(Arc::clone(&custom.0)),
    };

    let mut seen = schema.clone();
    for &(name, _) in &edge.renames {
        seen.fields[column(name)?].name = name;
    }
    let source = Source { component: from.name.clone(), stream: edge.stream, schema: seen };
    Ok(EdgePlan { from: edge.from, to: edge.to, stream, input, route, columns, key_columns, source })
}
