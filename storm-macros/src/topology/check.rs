//! Checks the shape of the graph, which needs no types.
//!
//! Whatever is wrong is reported and then repaired or removed, so that what remains can be
//! expanded and its types checked, and one mistake does not echo as several.

use syn::{Ident, ReturnType};

use super::model::{Edge, Node, OptionValue, Topology, literal};
use super::words::COUNTS;
use crate::component::{self, Role};
use crate::report::{Report, advice, closest, take_repeats};
use crate::tokens::name;

/// Leaves the edges between known nodes, with no cycle.
pub fn check_topology(topology: &mut Topology, report: &mut Report) {
    check_signature(topology, report);
    check_settings(topology, report);
    for node in take_repeats(&mut topology.nodes, |node| name(&node.name)) {
        let message =
            format!("there is already a component named `{}`: rename one of them", name(&node.name));
        report.error(&node.name, message);
        topology.incomplete = true;
    }
    for node in &mut topology.nodes {
        check_node(node, report);
    }
    for mut edge in std::mem::take(&mut topology.edges) {
        check_edge(&mut edge, report);
        if resolve_edge(&edge, topology, report) {
            topology.edges.push(edge);
        } else {
            topology.incomplete = true;
        }
    }
    check_repeated_edges(topology, report);
    check_cycles(topology, report);
    if !topology.incomplete {
        check_sources(topology, report);
    }
}

fn check_signature(topology: &mut Topology, report: &mut Report) {
    let sig = &mut topology.sig;
    if let ReturnType::Type(..) = sig.output {
        report.error(&sig.output, "remove the return type: this function returns the `Topology`");
    }
    if sig.asyncness.is_some() || sig.constness.is_some() {
        let (asyncness, constness) = (sig.asyncness.take(), sig.constness.take());
        report.error(quote::quote!(#constness #asyncness), "a topology is a plain `fn`: remove this");
    }
}

/// A number that is known only at run time gets the same words from the planner.
fn check_count(option: &Ident, value: &syn::Expr, node: Option<&str>, report: &mut Report) {
    if COUNTS.iter().any(|count| option == count) && literal(value).is_some_and(|(count, _)| count == 0) {
        report.error(
            value,
            match node {
                Some(node) if option == "executors" => format!("{node} needs at least one executor"),
                Some(node) => format!("`{option}` of {node} must be more than zero"),
                None => format!("`{option}` must be more than zero"),
            },
        );
    }
}

fn check_settings(topology: &mut Topology, report: &mut Report) {
    for setting in take_repeats(&mut topology.settings, |setting| name(&setting.name)) {
        report.error(&setting.name, format!("`{}` is set twice: remove one", setting.name));
    }
    for setting in &topology.settings {
        check_count(&setting.name, &setting.value, None, report);
    }
}

fn check_node(node: &mut Node, report: &mut Report) {
    let owner = format!("`{}`", name(&node.name));
    if name(&node.name).starts_with("__") {
        report.error(&node.name, format!("names that start with `__` are reserved: rename {owner}"));
    }
    let mut streams = Vec::new();
    let mut emits = None;
    node.options.retain_mut(|option| match &mut option.value {
        OptionValue::Emits(more) => {
            streams.append(more);
            emits = Some(option.name.clone());
            false
        }
        _ => true,
    });
    if let Some(name) = emits {
        component::check_streams(&owner, &mut streams, report);
        node.options.push(super::model::NodeOption { name, value: OptionValue::Emits(streams) });
    }
    for option in take_repeats(&mut node.options, |option| name(&option.name)) {
        report.error(&option.name, format!("{owner} is given `{}` twice: remove one", option.name));
    }
    for option in &node.options {
        if let OptionValue::Expr(value) = &option.value {
            check_count(&option.name, value, Some(&owner), report);
        }
    }
    let executors = node.option("executors").map_or(Some(1), |executors| Some(literal(executors)?.0));
    if let (Some(executors), Some((tasks, span))) = (executors, node.literal("tasks"))
        && tasks < executors
    {
        let message = format!(
            "{owner} has fewer tasks ({tasks}) than executors ({executors}): each executor needs a task"
        );
        report.error_at(span, message);
    }
}

fn check_edge(edge: &mut Edge, report: &mut Report) {
    let before = report.count();
    for rename in take_repeats(&mut edge.renames, |rename| name(&rename.new)) {
        report.error(&rename.new, format!("two fields are renamed to `{}`: remove one", name(&rename.new)));
    }
    if let Some(grouping) = &mut edge.grouping {
        for field in take_repeats(&mut grouping.fields, name) {
            report.error(&field, format!("`{}` is already in this grouping: remove it", name(&field)));
        }
    }
    edge.broken |= report.count() > before;
}

/// Whether both ends of `edge` are nodes that it can join.
fn resolve_edge(edge: &Edge, topology: &Topology, report: &mut Report) -> bool {
    let names: Vec<_> = topology.nodes.iter().map(|node| name(&node.name)).collect();
    let mut resolved = true;
    for end in [&edge.from.node, &edge.to.node] {
        if topology.position(end).is_none() {
            resolved = false;
            let (text, known) = (name(end), names.iter().map(String::as_str));
            if names.is_empty() || topology.unparsed && closest(&text, known.clone()).is_none() {
                continue;
            }
            report.error(
                end,
                format!("no component is named `{text}`: {}", advice(&text, "components", known)),
            );
        }
    }
    if topology.position(&edge.to.node).is_some_and(|to| topology.nodes[to].role == Role::Spout) {
        let message = format!(
            "`{}` is a spout, and a spout has no inputs: an edge ends at a bolt",
            name(&edge.to.node)
        );
        report.error(&edge.to.node, message);
        return false;
    }
    resolved
}

fn check_repeated_edges(topology: &mut Topology, report: &mut Report) {
    let ends = |edge: &Edge| (name(&edge.from.node), edge.from.name(), name(&edge.to.node), edge.to.name());
    for Edge { from, to, .. } in take_repeats(&mut topology.edges, ends) {
        let message = format!(
            "`{} -> {}` is wired twice, so every tuple would arrive twice: remove one",
            from.text(),
            to.text()
        );
        report.error(quote::quote!(#from #to), message);
        topology.incomplete = true;
    }
    // An edge may leave out a bolt's only input, and so repeat one that names it.
    let named: Vec<_> = topology.edges.iter().filter(|edge| edge.to.port.is_some()).map(ends).collect();
    topology.edges.retain(|edge| {
        let (node, stream, bolt, _) = ends(edge);
        let twin = named.iter().find(|other| (&other.0, &other.1, &other.2) == (&node, &stream, &bolt));
        let Some((.., input)) = twin.filter(|_| edge.to.port.is_none()) else { return true };
        let message = format!(
            "`{}` is also wired to `{bolt}.{input}`: name another input here, or remove this edge",
            edge.from.text()
        );
        report.error(&edge.to, message);
        topology.incomplete = true;
        false
    });
}

/// Drops each edge that closes a cycle with those written before it.
fn check_cycles(topology: &mut Topology, report: &mut Report) {
    for edge in std::mem::take(&mut topology.edges) {
        let (from, to) = (name(&edge.from.node), name(&edge.to.node));
        if let Some(mut path) = find_path(&topology.edges, &to, &from, &mut Vec::new()) {
            path.reverse();
            let path = path.join(" -> ");
            report.error(&edge.to.node, format!(
                "this edge closes the cycle `{path} -> {to}`, which could deadlock: remove one of its edges"
            ));
            topology.incomplete = true;
        } else {
            topology.edges.push(edge);
        }
    }
}

/// The nodes on a path from `start` to `goal`, last first.
fn find_path(edges: &[Edge], start: &str, goal: &str, seen: &mut Vec<String>) -> Option<Vec<String>> {
    if start == goal {
        return Some(vec![goal.into()]);
    }
    if seen.iter().any(|node| node == start) {
        return None;
    }
    seen.push(start.into());
    let mut onward = edges.iter().filter(|edge| name(&edge.from.node) == start);
    let mut path = onward.find_map(|edge| find_path(edges, &name(&edge.to.node), goal, seen))?;
    path.push(start.into());
    Some(path)
}

fn check_sources(topology: &mut Topology, report: &mut Report) {
    let Some(spout) = topology.nodes.iter().find(|node| node.role == Role::Spout) else {
        let message = format!(
            "topology `{}` has no spout: add one, as in `spout source = ..;`",
            name(&topology.sig.ident)
        );
        report.error(&topology.sig.ident, message);
        topology.incomplete = true;
        return;
    };
    for node in topology.nodes.iter().filter(|node| node.role == Role::Bolt) {
        let (bolt, spout) = (name(&node.name), name(&spout.name));
        if topology.edges.iter().all(|edge| name(&edge.to.node) != bolt) {
            report.error(
                &node.name,
                format!("no edge leads to bolt `{bolt}`: add one, as in `{spout} -> {bolt}: shuffle;`"),
            );
        }
    }
}
