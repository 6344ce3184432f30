//! A topology's graph and plan as data, and drawings of it.
//!
//! [`Topology::graph`](crate::Topology::graph) and [`Handle::graph`](crate::Handle::graph) give a
//! [`Graph`]. In every drawing, names and types are escaped, so they stay text.

mod layout;
mod svg;

use std::fmt::Write;

pub use crate::topology::graph::{Graph, GraphComponent, GraphEdge, Placement};

impl GraphComponent {
    fn counts(&self) -> String {
        let count = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        format!("{}, {}", count(self.executors.len(), "executor"), count(self.tasks.len(), "task"))
    }

    fn lines(&self) -> Vec<String> {
        vec![self.name.clone(), self.type_name.clone(), self.counts()]
    }
}

impl GraphEdge {
    fn schema(&self) -> String {
        let fields: Vec<_> = self.fields.iter().map(|(name, kind)| format!("{name}: {kind}")).collect();
        format!("{} {{ {} }}", self.tuple, fields.join(", "))
    }

    /// Its grouping, after the names of its stream and input if it has any.
    fn route(&self) -> String {
        match (&*self.stream, &*self.input) {
            ("default", "default") => self.grouping.clone(),
            (stream, "default") => format!(".{stream}: {}", self.grouping),
            ("default", input) => format!("-> .{input}: {}", self.grouping),
            (stream, input) => format!(".{stream} -> .{input}: {}", self.grouping),
        }
    }

    fn lines(&self) -> Vec<String> {
        vec![self.route(), self.schema()]
    }
}

/// Joins lines, writing each character that is not plainly text with `entity`.
fn escape(lines: &[String], between: &str, entity: fn(u32) -> String) -> String {
    let escape = |c: char| match c {
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
            char::REPLACEMENT_CHARACTER.to_string()
        }
        '&' | '<' | '>' | '"' | '\'' | '#' | '`' | '*' | '%' | '$' | '|' => entity(c.into()),
        _ => c.to_string(),
    };
    lines.iter().map(|line| line.chars().map(escape).collect()).collect::<Vec<String>>().join(between)
}

fn xml_entity(code: u32) -> String {
    format!("&#{code};")
}

impl Graph {
    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let label = |lines: &[String]| {
            let lines: Vec<_> = lines.iter().map(|line| line.replace('\\', r"\\")).collect();
            escape(&lines, r"\n", xml_entity)
        };
        let mut text = format!("digraph \"{}\" {{\n", label(std::slice::from_ref(&self.name)));
        text +=
            "  node [shape=box, fontname=\"sans-serif\"];\n  edge [fontname=\"monospace\", fontsize=10];\n";
        for (index, component) in self.components.iter().enumerate() {
            let style = if component.spout { ", style=rounded" } else { "" };
            let _ = writeln!(text, "  n{index} [label=\"{}\"{style}];", label(&component.lines()));
        }
        for edge in &self.edges {
            let _ = writeln!(text, "  n{} -> n{} [label=\"{}\"];", edge.from, edge.to, label(&edge.lines()));
        }
        text + "}\n"
    }

    /// The graph as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        let label = |lines: Vec<String>| escape(&lines, "<br>", |code| format!("#{code};"));
        let mut text = "flowchart TD\n".to_owned();
        for (index, component) in self.components.iter().enumerate() {
            let (open, close) = if component.spout { ("([", "])") } else { ("[", "]") };
            let _ = writeln!(text, "  n{index}{open}\"{}\"{close}", label(component.lines()));
        }
        for edge in &self.edges {
            let _ = writeln!(text, "  n{} -->|\"{}\"| n{}", edge.from, label(edge.lines()), edge.to);
        }
        text
    }

    /// The graph as an SVG image, drawn without Graphviz.
    pub fn to_svg(&self) -> String {
        svg::draw(self, false)
    }

    /// As [`to_svg`](Self::to_svg), with empty lines for the live page to fill.
    #[cfg(feature = "ui")]
    pub(crate) fn to_live_svg(&self) -> String {
        svg::draw(self, true)
    }
}
