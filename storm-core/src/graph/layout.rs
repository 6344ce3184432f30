//! Places an acyclic graph in layers, from top to bottom.
//!
//! Nodes take the even layers. An edge has a box of its own in every layer that it crosses, one of
//! them as large as its label, and the boxes of a layer never overlap: so no label covers another,
//! and no edge passes through a node.

const GAP: f64 = 14.0;
const SWEEPS: usize = 12;

/// A width and a height.
pub(super) type Size = (f64, f64);

/// A box, by its centre.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) size: Size,
    /// The height of its layer.
    pub(super) depth: f64,
}

pub(super) struct Layout {
    pub(super) size: Size,
    /// The nodes first, in their order.
    pub(super) places: Vec<Place>,
    /// For each edge, its places from sender to receiver, and which place is its label.
    pub(super) routes: Vec<(Vec<usize>, usize)>,
}

/// For each place, its neighbours in the layer above and in the one below.
type Links = Vec<[Vec<usize>; 2]>;

pub(super) fn lay_out(nodes: &[Size], edges: &[(usize, usize, Size)]) -> Layout {
    let mut ranks = rank(nodes.len(), edges);
    let mut places: Vec<_> = nodes.iter().map(|&size| Place { size, ..Place::default() }).collect();
    let mut routes = Vec::new();
    for &(from, to, label) in edges {
        let (mut route, labelled) = (vec![from], ranks[from].midpoint(ranks[to] - 1) | 1);
        for rank in ranks[from] + 1..ranks[to] {
            route.push(places.len());
            places
                .push(Place { size: if rank == labelled { label } else { (0.0, 0.0) }, ..Place::default() });
            ranks.push(rank);
        }
        route.push(to);
        let label = route[labelled - ranks[from]];
        routes.push((route, label));
    }
    let mut links: Links = vec![Default::default(); places.len()];
    for pair in routes.iter().flat_map(|(route, _)| route.windows(2)) {
        links[pair[1]][0].push(pair[0]);
        links[pair[0]][1].push(pair[1]);
    }
    let mut layers = vec![Vec::new(); ranks.iter().max().map_or(0, |last| last + 1)];
    ranks.iter().enumerate().for_each(|(place, &rank)| layers[rank].push(place));

    let layers = untangle(layers, &links);
    for sides in [0..1, 1..2, 0..2, 0..2].iter().cycle().take(4 * SWEEPS) {
        for layer in sweep(layers.len(), sides.start == 0) {
            align(&layers[layer], &mut places, |place| links[place][sides.clone()].concat());
        }
    }
    let size = frame(&layers, &mut places);
    Layout { size, places, routes }
}

/// Each node is two layers below its lowest sender, and a source just above its highest receiver.
fn rank(nodes: usize, edges: &[(usize, usize, Size)]) -> Vec<usize> {
    let (mut ranks, mut changed) = (vec![0; nodes], true);
    while std::mem::take(&mut changed) {
        for &(from, to, _) in edges {
            changed |= ranks[to] < ranks[from] + 2;
            ranks[to] = ranks[to].max(ranks[from] + 2);
        }
    }
    let lowered = |node: usize| {
        let receivers = edges.iter().filter(|edge| edge.0 == node && ranks[node] == 0);
        receivers.map(|edge| ranks[edge.1] - 2).min().unwrap_or(ranks[node])
    };
    (0..nodes).map(lowered).collect()
}

fn sweep(layers: usize, down: bool) -> impl Iterator<Item = usize> {
    (0..layers).map(move |layer| if down { layer } else { layers - 1 - layer })
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}

/// Sorts each layer by where its neighbours are, and keeps the order with the fewest crossings.
fn untangle(mut layers: Vec<Vec<usize>>, links: &Links) -> Vec<Vec<usize>> {
    let mut at = vec![0.0; links.len()];
    let number = |layer: &[usize], at: &mut [f64]| {
        layer
            .iter()
            .enumerate()
            .for_each(|(index, &place)| at[place] = (index as f64 + 0.5) / layer.len() as f64);
    };
    layers.iter().for_each(|layer| number(layer, &mut at));
    let mut best = (usize::MAX, layers.clone());
    for side in (0..2).cycle().take(SWEEPS) {
        for layer in sweep(layers.len(), side == 0) {
            let pull =
                |place: usize| mean(links[place][side].iter().map(|&other| at[other])).unwrap_or(at[place]);
            layers[layer].sort_by(|&a, &b| pull(a).total_cmp(&pull(b)));
            number(&layers[layer], &mut at);
        }
        let crossings = layers.iter().map(|layer| {
            let ends = layer.iter().flat_map(|&from| links[from][1].iter().map(move |&to| (from, to)));
            let ends: Vec<_> = ends.map(|(from, to)| (at[from], at[to])).collect();
            ends.iter().map(|a| ends.iter().filter(|b| a.0 < b.0 && a.1 > b.1).count()).sum::<usize>()
        });
        let crossings = crossings.sum();
        if crossings < best.0 {
            best = (crossings, layers.clone());
        }
    }
    best.1
}

/// Moves a layer's boxes as near to their neighbours as their order and widths allow.
fn align(layer: &[usize], places: &mut [Place], neighbours: impl Fn(usize) -> Vec<usize>) {
    // Boxes that would overlap form a group, which moves as one: the sum of their wishes, and their count.
    let (mut groups, mut offsets, mut packed) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
    for &place in layer {
        let Place { x, size: (width, _), .. } = places[place];
        let wish = mean(neighbours(place).iter().map(|&other| places[other].x)).unwrap_or(x);
        offsets.push(packed + width / 2.0);
        let mut group = (wish - packed - width / 2.0, 1);
        packed += width + GAP;
        while let Some(last) = groups.pop_if(|last| last.0 / last.1 as f64 > group.0 / group.1 as f64) {
            group = (group.0 + last.0, group.1 + last.1);
        }
        groups.push(group);
    }
    let shifts = groups.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
    for ((&place, offset), shift) in layer.iter().zip(offsets).zip(shifts) {
        places[place].x = offset + shift;
    }
}

/// Stacks the layers, moves everything inside a margin, and returns the whole size.
fn frame(layers: &[Vec<usize>], places: &mut [Place]) -> Size {
    let left = places.iter().map(|place| place.x - place.size.0 / 2.0).fold(f64::MAX, f64::min);
    places.iter_mut().for_each(|place| place.x += GAP - left);
    let width = places.iter().map(|place| place.x + place.size.0 / 2.0).fold(0.0, f64::max) + GAP;
    // A wide drawing has edges that go far sideways, and they need room to turn.
    let (between, mut top) = ((width / 30.0).clamp(24.0, 48.0), GAP);
    for layer in layers {
        let depth = layer.iter().map(|&place| places[place].size.1).fold(0.0, f64::max);
        layer.iter().for_each(|&place| (places[place].y, places[place].depth) = (top + depth / 2.0, depth));
        top += depth + between;
    }
    (width, (top - between).max(0.0) + GAP)
}
