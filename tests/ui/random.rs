//! Random valid topologies compile, and each is refused once after one random mutation.
//!
//! Each topology is a module on a line of its own, so that one run of the compiler judges them all.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;
use std::{env, fs};

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

type Field = (&'static str, &'static str);

/// Every stream has the first three.
const FIELDS: [Field; 6] =
    [("id", "u64"), ("tag", "&str"), ("price", "f64"), ("day", "u32"), ("raw", "&[u8]"), ("on", "bool")];

#[derive(Clone)]
struct Node {
    keyword: &'static str,
    name: String,
    emits: Vec<Field>,
    /// Empty for a spout.
    reads: Vec<Field>,
    /// How many of `reads` are its key.
    keys: usize,
    options: String,
}

#[derive(Clone)]
struct Edge {
    from: usize,
    stream: &'static str,
    renames: &'static str,
    to: usize,
    grouping: String,
}

#[derive(Clone)]
struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

fn valid(rng: &mut Rng) -> Graph {
    let mut graph = Graph { nodes: Vec::new(), edges: Vec::new() };
    let spouts = rng.random_range(1..3);
    for index in 0..spouts + rng.random_range(1..4) {
        let mut emits = FIELDS[..rng.random_range(3..=6)].to_vec();
        emits.shuffle(rng);
        let name = format!("n{index}");
        let mut node = Node { keyword: "spout", name, emits, reads: vec![], keys: 0, options: String::new() };
        if index >= spouts {
            node.keyword = "bolt";
            node.options = format!(", executors = {}, tasks = 4", rng.random_range(1..=4));
            graph.edges.extend(wire(&mut node, index, rng));
        }
        graph.nodes.push(node);
    }
    // The last bolt keeps one edge, so that a mistake in what it reads is one mistake.
    let last = graph.nodes.len() - 1;
    let first = graph.edges.iter().position(|edge| edge.to == last).unwrap();
    graph.edges.truncate(first + 1);
    graph.edges.shuffle(rng);
    graph
}

/// Chooses what `bolt` reads, and edges that suit it.
fn wire(bolt: &mut Node, index: usize, rng: &mut Rng) -> Vec<Edge> {
    let renames = if rng.random_bool(0.3) { "{ tag: id, id: tag }" } else { "" };
    bolt.reads = if renames.is_empty() { FIELDS[..2].to_vec() } else { vec![("id", "&str"), ("tag", "u64")] };
    bolt.reads.shuffle(rng);
    bolt.keys = rng.random_range(0..=2);
    let mut key: Vec<_> = bolt.reads[..bolt.keys].iter().map(|field| field.0).collect();
    key.shuffle(rng);
    key.truncate(rng.random_range(0..=key.len()));
    let mut senders: Vec<_> = (0..index).flat_map(|from| [(from, ""), (from, ".more")]).collect();
    senders.shuffle(rng);
    senders.truncate(rng.random_range(1..=3));
    let any = ["shuffle", "all", "none", "global", "fields(id)", "partial_key(tag, id)", "custom(|_, _| 0)"];
    let edges = senders.into_iter().map(|(from, stream)| {
        key.shuffle(rng);
        let grouping = match (bolt.keys, key.len()) {
            (0, _) => (*any.choose(rng).unwrap()).into(),
            (_, 0) => "global".into(),
            _ => format!("fields({})", key.join(", ")),
        };
        Edge { from, stream, renames, to: index, grouping }
    });
    edges.collect()
}

/// Each is given the last bolt's index, and that of its edge.
const MUTATIONS: &[fn(&mut Graph, usize, usize)] = &[
    |graph, _, edge| graph.edges[edge].to = 99,
    |graph, _, edge| graph.edges[edge].to = 0,
    |graph, _, edge| graph.edges[edge].stream = ".other",
    |graph, _, edge| graph.edges[edge].renames = "{ id: nothing }",
    |graph, _, edge| graph.edges[edge].grouping = "random".into(),
    |graph, _, edge| graph.edges[edge].grouping = "fields(nothing)".into(),
    |graph, _, edge| graph.edges[edge].grouping = "fields(price)".into(),
    |graph, _, edge| graph.edges[edge].grouping = "direct".into(),
    |graph, _, edge| graph.edges.push(graph.edges[edge].clone()),
    |graph, _, edge| drop(graph.edges.remove(edge)),
    |graph, bolt, edge| graph.edges.push(Edge { from: bolt, ..graph.edges[edge].clone() }),
    |graph, bolt, _| graph.nodes.push(graph.nodes[bolt].clone()),
    |graph, bolt, _| graph.nodes[bolt].options = ", executors = 0".into(),
    |graph, bolt, _| graph.nodes[bolt].options = ", executors = 3, tasks = 2".into(),
    |graph, bolt, _| graph.nodes[bolt].reads.push(("nothing", "u8")),
    |graph, bolt, _| graph.nodes[bolt].reads[0].1 = "i8",
    |graph, bolt, _| graph.nodes[bolt].emits.push(FIELDS[0]),
    |graph, _, _| graph.nodes[0].options = ", tasks = 2".into(),
    |graph, bolt, edge| (graph.nodes[bolt].keys, graph.edges[edge].grouping) = (1, "shuffle".into()),
    |graph, bolt, edge| (graph.nodes[bolt].keys, graph.edges[edge].grouping) = (1, "fields(id, tag)".into()),
    |graph, bolt, edge| {
        (graph.nodes[bolt].keys, graph.edges[edge].grouping) = (2, "fields(id)".into());
        let stream = if graph.edges[edge].stream.is_empty() { ".more" } else { "" };
        graph.edges.push(Edge { stream, grouping: "fields(tag)".into(), ..graph.edges[edge].clone() });
    },
];

fn source(graph: &Graph) -> String {
    let (mut items, mut wiring) = (String::new(), String::new());
    for (index, Node { keyword, name, emits, reads, keys, options }) in graph.nodes.iter().enumerate() {
        let emits: String = emits.iter().map(|(name, ty)| format!("{name}: {ty},")).collect();
        let mark = |position| if position < *keys { "#[key]" } else { "" };
        let reads: String =
            reads.iter().enumerate().map(|(at, (name, ty))| format!("{} {name}: {ty},", mark(at))).collect();
        let handler = match *keyword {
            "spout" => "fn next_tuple(&mut self) -> Next { Next::Done }".into(),
            _ => format!("fn execute(&mut self, {reads}) {{}}"),
        };
        let attribute = format!("#[{keyword}(emits(T{index} {{ {emits} }}, more = T{index}))]");
        write!(items, "struct C{index}; {attribute} impl C{index} {{ {handler} }} ").unwrap();
        write!(wiring, "{keyword} {name} = C{index}{options}; ").unwrap();
    }
    for Edge { from, stream, renames, to, grouping } in &graph.edges {
        write!(wiring, "n{from}{stream} {renames} -> n{to}: {grouping}; ").unwrap();
    }
    format!("use storm_core::prelude::*; {items} topology! {{ fn graph() {{ {wiring} }} }}")
}

/// The errors in each of `modules` that has any.
fn compile(modules: &[String]) -> BTreeMap<usize, Vec<String>> {
    let (root, directory) = (super::root(), tempfile::tempdir().unwrap());
    let write = |name, text: String| fs::write(directory.path().join(name), text).unwrap();
    let lines = modules.iter().enumerate().map(|(index, module)| format!("mod m{index} {{ {module} }}\n"));
    write("graphs.rs", format!("#![allow(warnings)] {}", lines.collect::<String>()));
    write("Cargo.lock", super::read(root.join("../Cargo.lock")));
    write(
        "Cargo.toml",
        format!(
            "package = {{ name = 'graphs', edition = '2024' }}
            lib.path = 'graphs.rs'
            dependencies.storm-core.path = {:?}
            [workspace]",
            root.join("../storm-core")
        ),
    );
    let output = Command::new(env!("CARGO"))
        .args(["check", "--offline", "--quiet", "--message-format=json"])
        .args(["--target-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/graphs")])
        .current_dir(&directory)
        .output()
        .unwrap();

    let mut errors = BTreeMap::<_, Vec<_>>::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let error = serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].take();
        let mut spans = error["spans"].as_array().into_iter().flatten();
        let primary = spans.find(|span| span["is_primary"] == true && error["level"] == "error");
        if let Some(span) = primary {
            let module = span["line_start"].as_u64().unwrap() as usize - 1;
            errors.entry(module).or_default().push(error["message"].to_string());
        }
    }
    assert_eq!(output.status.success(), errors.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    errors
}

#[test]
fn valid_graphs_pass_and_one_mutation_gives_one_error() {
    let seed = env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Rng::seed_from_u64(seed);
    let mut graphs: Vec<_> = MUTATIONS.iter().map(|_| valid(rng)).collect();
    let sources: Vec<_> = graphs.iter().map(source).collect();
    if let Some((module, errors)) = compile(&sources).pop_first() {
        panic!("{errors:#?} in {}", sources[module]);
    }

    for (graph, mutate) in graphs.iter_mut().zip(MUTATIONS) {
        let bolt = graph.nodes.len() - 1;
        let edge = graph.edges.iter().position(|edge| edge.to == bolt).unwrap();
        mutate(graph, bolt, edge);
    }
    let sources: Vec<_> = graphs.iter().map(source).collect();
    let mut errors = compile(&sources);
    for (module, source) in sources.iter().enumerate() {
        let errors = errors.remove(&module).unwrap_or_default();
        assert_eq!(errors.len(), 1, "{errors:#?} in {source}");
    }
}
