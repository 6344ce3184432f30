//! Changing a topology after `topology!` has built it. The planner checks the result when it is run.

use std::sync::Arc;

use super::edge::{Edge, Grouping};
use super::{Constructor, Node, Topology};
use crate::component::Component;

fn constructor<C: Component>(make: impl Fn() -> C + Send + Sync + 'static) -> Constructor {
    Arc::new(move |_, _| Ok(Box::new(make())))
}

impl Topology {
    /// Gives the node called `name` another component, which `make` builds for each task.
    ///
    /// The node keeps its edges and options, except that a spout which takes no notice of its task
    /// gets one task. A `dynamic` component also takes over the streams of the one that it replaces,
    /// and whether their tuples are retried.
    pub fn replace<C: Component>(mut self, name: &str, make: impl Fn() -> C + Send + Sync + 'static) -> Self {
        match self.position(name).and_then(|index| Ok((index, self.replacement::<C>(index)?))) {
            Ok((index, node)) => (self.nodes[index], self.constructors[index]) = (node, constructor(make)),
            Err(mistake) => self.mistakes.push(mistake),
        }
        self
    }

    fn replacement<C: Component>(&self, index: usize) -> Result<Node, String> {
        let old = self.nodes[index].clone();
        let Node { name, type_name, mut description, new_stage, mover, .. } = Node::new::<C>(&old.name);
        if description.spout != old.description.spout {
            let role = if old.description.spout { "spout" } else { "bolt" };
            return Err(format!("`{name}` is a {role}, so only a {role} can replace it"));
        }
        if description.dynamic {
            description.streams.extend(old.description.streams.iter().cloned());
            description.retries |= old.description.retries;
        }
        description.tick = old.description.tick.or(description.tick);
        // A custom grouping reads its tuple by position.
        let is_custom = |edge: &&Edge| edge.from == index && matches!(edge.grouping, Grouping::Custom(_));
        for edge in self.edges.iter().filter(is_custom) {
            let [before, after] = [&old.description, &description]
                .map(|side| side.streams.iter().find(|stream| stream.name == edge.stream));
            if let (Some(before), Some(after)) = (before, after)
                && !before.schema.has_same_fields(&after.schema)
            {
                let (before, after) = (&before.schema, &after.schema);
                return Err(format!("a custom grouping reads `{before}` from `{name}`, not `{after}`"));
            }
        }
        let single = description.spout && !description.sees_task;
        let (executors, tasks) = if single { (None, None) } else { (old.executors, old.tasks) };
        Ok(Node { name, type_name, description, new_stage, mover, executors, tasks, ..old })
    }

    /// Adds a bolt called `name` that gets every tuple of an ordinary stream, which is written as in
    /// an edge: `split`, or `parse.errors`.
    pub fn tap<C: Component>(
        mut self,
        stream: &str,
        name: &str,
        make: impl Fn() -> C + Send + Sync + 'static,
    ) -> Self {
        let bolt = Node::new::<C>(name);
        match self.tapping_edge(stream, &bolt) {
            Ok(edge) => {
                self.edges.push(edge);
                self.nodes.push(bolt);
                self.constructors.push(constructor(make));
            }
            Err(mistake) => self.mistakes.push(mistake),
        }
        self
    }

    fn tapping_edge(&self, stream: &str, bolt: &Node) -> Result<Edge, String> {
        if self.position(&bolt.name).is_ok() {
            return Err(format!("there is already a component `{}`", bolt.name));
        }
        let (node, stream) = stream.split_once('.').unwrap_or((stream, "default"));
        let from = self.position(node)?;
        let ordinary = self.nodes[from].description.streams.iter().filter(|stream| !stream.direct);
        let names: Vec<_> = ordinary.map(|stream| stream.name).chain(["failures"]).collect();
        let &stream = names.iter().find(|name| **name == stream).ok_or_else(|| {
            format!("`{node}` has no ordinary stream `{stream}` to tap; it has `{}`", names.join("`, `"))
        })?;
        let to = self.nodes.len();
        Ok(Edge { from, stream, to, input: "default", renames: Vec::new(), grouping: Grouping::Global })
    }
}
