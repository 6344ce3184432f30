//! Rows arrive as they were sent, and no change to a message makes its reader panic.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::message::{Content, Message};
use super::rows::Share;
use crate::connectors::{Iter, Print};
use crate::prelude::*;
use crate::runtime::mail::{Selection, Shipment};
use crate::topology::plan::Plan;
use crate::tuple::batch::Batch;
use crate::tuple::tag::Tag;

#[tuple]
struct Row {
    n: i64,
    text: String,
    bytes: Vec<u8>,
    list: Vec<Option<u16>>,
}

topology! {
    fn two_tasks() {
        spout rows = Iter::new(std::iter::empty::<Row>());
        bolt print = Print::json(), tasks = 2;
        rows -> print: shuffle;
    }
}

fn shipment(plan: &Plan, rng: &mut Xoshiro256PlusPlus) -> Shipment {
    let (mut batch, mut picks) = (Batch::new(4, 16), vec![Selection::default(); 2]);
    let (spout, tracked) = (plan.nodes[0].executors.start, rng.random());
    batch.sources.push((0, plan.nodes[0].tasks.start));
    for row in 0..rng.random_range(1..16) {
        let text = "aé".repeat([0, 1, 6, 90][rng.random_range(0..4)]);
        let bytes = vec![rng.random(); rng.random_range(0..20)];
        batch.push(|writer| Row { n: rng.random(), text, bytes, list: vec![None, Some(7)] }.write(writer));
        if tracked {
            batch.stamp(Tag::new(spout, 0).with_slot(row));
        }
        picks.iter_mut().filter(|_| rng.random()).for_each(|pick| pick.add(row));
    }
    Shipment { batch, picks: vec![picks], ..Shipment::default() }
}

/// Everything that each task can read of its rows.
fn contents(plan: &Plan, Shipment { batch, picks, .. }: &Shipment) -> Vec<Vec<String>> {
    let read = |&row: &u16| {
        let (row, source) = (usize::from(row), &plan.edges[0].source);
        format!("{:?}", (TupleView { source, batch, row }.to_json(), batch.source(row), batch.roots(row)))
    };
    picks[0].iter().map(|pick| pick.rows().iter().map(read).collect()).collect()
}

fn receive(plan: &Plan, bytes: &[u8]) -> Option<Vec<Vec<String>>> {
    let (Message::Envelope { content: Content::Rows(head), .. }, rest) =
        postcard::take_from_bytes(bytes).ok()?
    else {
        return None;
    };
    let (mut shipment, head) = (Shipment::default(), Some(head).filter(|head| head.edge == 0)?);
    head.read(plan, plan.nodes[1].executors.start, rest, &mut shipment).ok()?;
    Some(contents(plan, &shipment))
}

#[test]
fn fuzz_rows_on_the_wire() {
    let plan = Plan::new(two_tasks(), false).unwrap();
    let scale = std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    for seed in 0..300 * scale {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let (sent, to) = (shipment(&plan, rng), plan.nodes[1].executors.start);
        let share = Share::new(&plan, to, 0, 0, &sent);
        let message = Message::Envelope { id: seed, from: 0, to, content: Content::Rows(share.head()) };
        let mut whole = postcard::to_vec(&message).unwrap();
        share.write(&plan, &mut whole);
        assert_eq!(receive(&plan, &whole), Some(contents(&plan, &sent)), "seed {seed}");
        assert_eq!(receive(&plan, &whole[..rng.random_range(0..whole.len())]), None, "seed {seed}");

        for _ in 0..20 {
            let mut bytes = whole.clone();
            for _ in 0..rng.random_range(1..4) {
                // The head is short, and is most of the parser.
                let reach = if rng.random() { bytes.len().min(40) } else { bytes.len() };
                let at = rng.random_range(0..reach);
                bytes[at] = [rng.random(), rng.random_range(0..5), 0xff][rng.random_range(0..3)];
            }
            receive(&plan, &bytes);
        }
    }
}
