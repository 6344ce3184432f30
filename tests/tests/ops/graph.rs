//! The plan and the drawings.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::jobs::{HOSTILE, accepted_by, chain, fifty, hostile, shaped};

/// A name as drawings show it.
fn shown(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

#[test]
fn the_plan_shows_tasks_on_executors() {
    let plan = chain(0).configure("pass", |node| node.executors(3)).graph().unwrap().to_string();
    let expected = "\
component  executor  worker  thread  tasks
numbers           0       0       2  3
pass              0       0       3  4-5
pass              1       0       4  6
pass              2       0       5  7
last              0       0       0  1
last              1       0       1  2";
    assert_eq!(plan, expected);
}

#[test]
fn mermaid_has_groupings_and_schemas() {
    let expected = r#"flowchart TD
  n0(["numbers<br>Numbers<br>1 executor, 1 task"])
  n1["pass<br>Pass<br>1 executor, 4 tasks"]
  n2["last<br>Measured<br>2 executors, 2 tasks"]
  n0 -->|"shuffle<br>Number { n: u64 }"| n1
  n1 -->|"fields(n)<br>Number { n: u64 }"| n2
"#;
    assert_eq!(chain(0).graph().unwrap().to_mermaid(), expected);
}

#[test]
fn names_stay_text() {
    let graph = hostile().graph().unwrap();
    let mermaid = graph.to_mermaid();
    assert_eq!((mermaid.lines().count(), mermaid.matches('"').count()), (4, 6));
    assert!(!mermaid.contains("<img") && mermaid.contains("#38;amp;"), "{mermaid}");

    let svg = graph.to_svg();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(svg.descendants().all(|node| !node.has_tag_name("img")));
    assert!(svg.descendants().any(|node| node.text().is_some_and(|text| text.starts_with(&shown(HOSTILE)))));
}

#[test]
fn no_two_boxes_of_a_drawing_overlap_and_all_are_inside_it() {
    let random = (0..40).map(|seed| {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let names: Vec<_> =
            (0..rng.random_range(2..25)).map(|n| format!("{n:0width$}", width = n % 7 * 4)).collect();
        let mut edges: Vec<_> = (1..2 * names.len())
            .map(|to| to / 2)
            .filter(|&to| to > 0)
            .map(|to| (rng.random_range(0..to), to))
            .collect();
        edges.dedup();
        shaped("random", &names, &edges, 0)
    });
    for graph in random.chain([fifty(0)]).map(|topology| topology.graph().unwrap()) {
        let svg = graph.to_svg();
        let svg = roxmltree::Document::parse(&svg).unwrap();
        let number =
            |node: roxmltree::Node<'_, '_>, name| node.attribute(name).unwrap().parse::<f64>().unwrap();
        let boxes: Vec<_> =
            (svg.descendants().filter(|node| node.has_tag_name("rect") && node.has_attribute("x")))
                .map(|rect| {
                    [("x", "width"), ("y", "height")]
                        .map(|(at, size)| (number(rect, at), number(rect, at) + number(rect, size)))
                })
                .collect();
        assert_eq!(boxes.len(), graph.components.len() + graph.edges.len());
        let size = ["width", "height"].map(|side| number(svg.root_element(), side));
        for (index, a) in boxes.iter().enumerate() {
            assert!((0..2).all(|axis| a[axis].0 >= 0.0 && a[axis].1 <= size[axis]));
            assert!(
                boxes[..index]
                    .iter()
                    .all(|b| (0..2).any(|axis| a[axis].1 < b[axis].0 || b[axis].1 < a[axis].0))
            );
        }
    }
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_accepts_the_graph_and_shows_names_as_they_are() {
    for graph in [chain(0), fifty(0), hostile()].map(|topology| topology.graph().unwrap()) {
        let svg = accepted_by(&["dot", "-Tsvg"], &graph.to_dot());
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let svg = roxmltree::Document::parse_with_options(&svg, options).unwrap();
        let count = |class| svg.descendants().filter(|node| node.attribute("class") == Some(class)).count();
        assert_eq!((count("node"), count("edge")), (graph.components.len(), graph.edges.len()));
        for name in graph.components.iter().map(|component| shown(&component.name)) {
            assert!(svg.descendants().any(|node| node.text() == Some(&name)), "{name}: {}", svg.input_text());
        }
    }
}
