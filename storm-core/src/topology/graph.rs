//! A planned topology as plain data, for people and programs to read.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::tuple::TaskId;

/// A topology's components and edges, and where its tasks run. It displays as a table of the
/// tasks on each executor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Graph {
    /// The topology's name.
    pub name: String,
    /// In the order that they were declared.
    pub components: Vec<GraphComponent>,
    /// Likewise.
    pub edges: Vec<GraphEdge>,
}

/// A spout or bolt of a [`Graph`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphComponent {
    /// Its name in the topology.
    pub name: String,
    /// Its type, without module paths.
    pub type_name: String,
    /// It is a spout.
    pub spout: bool,
    /// It is `Send`, so a rebalance can move it.
    pub movable: bool,
    /// Its task ids.
    pub tasks: Range<TaskId>,
    /// Its executors.
    pub executors: Vec<Placement>,
}

/// One executor: its tasks, and where it runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// Its task ids.
    pub tasks: Range<TaskId>,
    /// Its thread, from 0. Executors that are fused share one.
    pub thread: usize,
    /// Its worker, from 0.
    pub worker: usize,
}

/// A subscription in a [`Graph`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GraphEdge {
    /// The sender's index among the components.
    pub from: usize,
    /// The receiver's.
    pub to: usize,
    /// The sender's stream: `default` unless it is named.
    pub stream: String,
    /// The receiver's input, likewise.
    pub input: String,
    /// As `topology!` spells it, such as `fields(word)`.
    pub grouping: String,
    /// The name of the tuple struct.
    pub tuple: String,
    /// Each field's name, as the receiver sees it, and type.
    pub fields: Vec<(String, String)>,
}

impl Plan {
    pub(crate) fn placements(&self, node: usize) -> Vec<Placement> {
        let executors = self.executors[self.nodes[node].executors.clone()].iter();
        executors
            .map(|at| Placement { tasks: at.tasks.clone(), thread: at.thread, worker: at.worker })
            .collect()
    }

    pub(crate) fn graph(&self) -> Graph {
        let components = self.topology.nodes.iter().enumerate().map(|(index, node)| GraphComponent {
            name: node.name.clone(),
            type_name: node.type_name.clone(),
            spout: node.description.spout,
            movable: node.mover.is_some(),
            tasks: self.nodes[index].tasks.clone(),
            executors: self.placements(index),
        });
        let edges = self.topology.edges.iter().zip(&self.edges).map(|(edge, planned)| GraphEdge {
            from: edge.from,
            to: edge.to,
            stream: edge.stream.to_owned(),
            input: edge.input.to_owned(),
            grouping: edge.grouping.to_string(),
            tuple: planned.source.schema.name.to_owned(),
            fields: (planned.source.schema.fields.iter())
                .map(|field| (field.name.to_owned(), field.type_name.clone()))
                .collect(),
        });
        Graph { name: self.topology.name.clone(), components: components.collect(), edges: edges.collect() }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.components.iter().map(|component| component.name.chars().count());
        let width = names.fold("component".len(), usize::max);
        write!(f, "{:width$}  executor  worker  thread  tasks", "component")?;
        for GraphComponent { name, executors, .. } in &self.components {
            for (index, Placement { tasks, thread, worker }) in executors.iter().enumerate() {
                write!(f, "\n{name:width$}  {index:>8}  {worker:>6}  {thread:>6}  {}", tasks.start)?;
                if tasks.len() > 1 {
                    write!(f, "-{}", tasks.end - 1)?;
                }
            }
        }
        Ok(())
    }
}
