//! Draws a graph as SVG, left to right or top to bottom, whichever fits a screen better.
//!
//! Text is monospaced, so its size is known without a font. Colours are attributes, which the live
//! page's style sheet overrides by class.

use std::fmt::Write;

use super::layout::{Layout, Place, Size, lay_out};
use super::{Graph, GraphComponent, GraphEdge, escape, xml_entity};

/// A drawing this wide needs no scrolling.
const SCREEN: f64 = 1400.0;
/// The characters in a line of a label, and the lines of a schema. The rest is in a tooltip.
const COLUMNS: usize = 24;
const SCHEMA_LINES: usize = 3;

struct Line {
    class: &'static str,
    size: f64,
    text: String,
}

impl Line {
    fn new(class: &'static str, text: &str) -> Self {
        let (size, most) = if class == "name" { (14.0, 2 * COLUMNS) } else { (11.0, COLUMNS + 8) };
        let cut = text.chars().count() > most;
        Self {
            class,
            size,
            text: text.chars().take(most - usize::from(cut)).chain(cut.then_some('…')).collect(),
        }
    }

    fn height(&self) -> f64 {
        self.size + 4.0
    }
}

fn size(lines: &[Line], padding: f64) -> Size {
    let cells = |line: &Line| line.text.chars().map(|c| if c < '\u{2e80}' { 1.0 } else { 1.7 }).sum::<f64>();
    let width = lines.iter().map(|line| cells(line) * line.size * 0.61).fold(56.0, f64::max);
    (width + 2.0 * padding + 4.0, lines.iter().map(Line::height).sum::<f64>() + 2.0 * padding)
}

fn node_lines(component: &GraphComponent, live: bool) -> Vec<Line> {
    let mut lines = vec![Line::new("name", &component.name), Line::new("counts", &component.counts())];
    if live {
        lines.push(Line::new("load", ""));
    } else {
        lines.insert(1, Line::new("type", &component.type_name));
    }
    lines
}

fn edge_lines(edge: &GraphEdge, live: bool) -> Vec<Line> {
    let mut schema = Vec::<String>::new();
    for part in edge.schema().replacen("{ ", "{\n", 1).replace(", ", ",\n").lines() {
        let full = schema.len() == SCHEMA_LINES;
        match schema.last_mut().filter(|last| full || last.len() + part.len() < COLUMNS) {
            Some(last) => *last += &format!(" {part}"),
            None => schema.push(part.to_owned()),
        }
    }
    let schema = schema.iter().map(|line| Line::new("schema", line));
    let rate = live.then(|| Line::new("rate", ""));
    [Line::new("grouping", &edge.route())].into_iter().chain(schema).chain(rate).collect()
}

struct Drawing {
    layout: Layout,
    /// The layout's two axes are exchanged, so that it reads from left to right.
    sideways: bool,
    text: String,
}

impl Drawing {
    fn new(graph: &Graph, nodes: &[Vec<Line>], edges: &[Vec<Line>], sideways: bool) -> Self {
        let turn = |(a, b): Size| if sideways { (b, a) } else { (a, b) };
        let nodes: Vec<_> = nodes.iter().map(|lines| turn(size(lines, 9.0))).collect();
        let edges =
            graph.edges.iter().zip(edges).map(|(edge, lines)| (edge.from, edge.to, turn(size(lines, 3.0))));
        Self { layout: lay_out(&nodes, &edges.collect::<Vec<_>>()), sideways, text: String::new() }
    }

    fn turn(&self, (a, b): Size) -> Size {
        if self.sideways { (b, a) } else { (a, b) }
    }

    fn width(&self) -> f64 {
        self.turn(self.layout.size).0
    }

    /// Where an edge meets a node on its way to or from `next`: nearer to the side that it goes to.
    fn port(node: Place, next: Place) -> f64 {
        node.x + ((next.x - node.x) / 300.0).tanh() * (node.size.0 / 2.0 - 12.0)
    }

    fn path(&self, route: &[usize]) -> String {
        let point = |x, y| {
            let (x, y) = self.turn((x, y));
            format!("{x:.1},{y:.1}")
        };
        let mut places: Vec<_> = route.iter().map(|&place| self.layout.places[place]).collect();
        let last = places.len() - 1;
        (places[0].x, places[last].x) =
            (Self::port(places[0], places[1]), Self::port(places[last], places[last - 1]));
        let mut path = format!("M{}", point(places[0].x, places[0].y + places[0].size.1 / 2.0));
        for pair in places.windows(2) {
            // The last stretch is straight, for the arrow.
            let (from, to) = (pair[0].y + pair[0].depth / 2.0, pair[1].y - pair[1].depth / 2.0 - 8.0);
            let (a, b, middle) = (pair[0].x, pair[1].x, from.midpoint(to));
            let _ = write!(
                path,
                "L{}C{} {} {}",
                point(a, from),
                point(a, middle),
                point(b, middle),
                point(b, to)
            );
        }
        path + "L" + &point(places[last].x, places[last].y - places[last].size.1 / 2.0)
    }

    fn label(&mut self, place: usize, lines: &[Line], tooltip: &[String], style: &str) {
        let Place { x, y, size, .. } = self.layout.places[place];
        let ((x, y), (width, height)) = (self.turn((x, y)), self.turn(size));
        let (left, top) = (x - width / 2.0, y - height / 2.0);
        let _ = write!(self.text, "<title>{}</title>", escape(tooltip, "\n", xml_entity));
        let _ = write!(
            self.text,
            r#"<rect x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}" {style}/>"#
        );
        let mut base = y - lines.iter().map(Line::height).sum::<f64>() / 2.0 - 4.0;
        for line @ Line { class, size, text } in lines {
            base += line.height();
            let style = match *class {
                "name" | "grouping" => r##"fill="#1c2330" font-weight="bold""##,
                _ => r##"fill="#556070""##,
            };
            let text = escape(std::slice::from_ref(text), "", xml_entity);
            let _ = write!(
                self.text,
                r#"<text class="{class}" x="{x:.1}" y="{base:.1}" font-size="{size}" {style}>{text}</text>"#
            );
        }
        self.text += "</g>\n";
    }
}

pub(super) fn draw(graph: &Graph, live: bool) -> String {
    let nodes: Vec<_> = graph.components.iter().map(|component| node_lines(component, live)).collect();
    let edges: Vec<_> = graph.edges.iter().map(|edge| edge_lines(edge, live)).collect();
    let [across, down] = [true, false].map(|sideways| Drawing::new(graph, &nodes, &edges, sideways));
    let mut drawing = if across.width() <= down.width().max(SCREEN) { across } else { down };

    let (width, height) = drawing.turn(drawing.layout.size);
    drawing.text = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" text-anchor="middle">
<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0,0L8,4L0,8z" fill="#7d8899"/></marker>
<rect class="paper" width="100%" height="100%" fill="#fff"/>
"##
    );
    let routes = std::mem::take(&mut drawing.layout.routes);
    for (route, _) in &routes {
        let style = r##"fill="none" stroke="#7d8899" stroke-width="1.3" marker-end="url(#arrow)""##;
        drawing.text += &format!("<path class=\"wire\" d=\"{}\" {style}/>\n", drawing.path(route));
    }
    for ((edge, lines), (_, label)) in graph.edges.iter().zip(&edges).zip(routes) {
        drawing.text += r#"<g class="edge">"#;
        drawing.label(label, lines, &edge.lines(), r##"rx="4" fill="#fff""##);
    }
    for (index, (component, lines)) in graph.components.iter().zip(&nodes).enumerate() {
        let (class, style) = if component.spout {
            ("spout", r##"rx="20" fill="#e3f3ec" stroke="#2c8462""##)
        } else {
            ("bolt", r##"rx="5" fill="#eaf0fb" stroke="#4a6fb5""##)
        };
        drawing.text += &format!(r#"<g class="node {class}">"#);
        drawing.label(index, lines, &component.lines(), style);
    }
    drawing.text + "</svg>\n"
}
