//! The file spouts and the file sink, on rows of about 100 bytes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use storm_core::connectors::{Csv, Iter, JsonLines, JsonLinesFile, Lines};
use storm_core::prelude::*;

use super::{Case, End, events, run};

#[tuple]
#[derive(serde::Deserialize)]
struct Order<'a> {
    id: u64,
    customer: u64,
    price: f64,
    note: &'a str,
}

const NOTE: &str = "two of them, wrapped, to be left at the side door if nobody is in";

fn orders(count: u64) -> impl Iterator<Item = Order<'static>> {
    events(count).map(|event| Order {
        id: event.value,
        customer: event.key,
        price: (event.key % 10_000) as f64 / 100.0,
        note: &NOTE[event.value as usize % 32..],
    })
}

fn json(Order { id, customer, price, note }: Order) -> String {
    format!(r#"{{"id":{id},"customer":{customer},"price":{price},"note":"{note}"}}"#)
}

fn csv(Order { id, customer, price, note }: Order) -> String {
    format!(r#"{id},{customer},{price},"{note}""#)
}

/// Writes a file, and times this spout reading it.
macro_rules! read {
    ($spout:ty, $header:literal, $row:ident) => {
        |count| {
            topology! {
                fn read(path: PathBuf) {
                    spout source = <$spout>::new(path.clone()), executors = 2;
                    bolt end = End;
                    source -> end: none;
                }
            }
            let dir = tempfile::tempdir().unwrap();
            let path = dir.path().join("orders");
            let mut file = BufWriter::new(File::create(&path).unwrap());
            file.write_all($header.as_bytes()).unwrap();
            orders(count).for_each(|order| writeln!(file, "{}", $row(order)).unwrap());
            file.into_inner().unwrap().sync_all().unwrap();
            run(read(path), count)
        }
    };
}

topology! {
    fn stored(count: u64, path: PathBuf) {
        spout source = Iter::new(orders(count));
        bolt end = JsonLinesFile::append(path.clone());
        source -> end: shuffle;
    }
}

fn write(count: u64, checkpoints: bool) -> Duration {
    let dir = tempfile::tempdir().unwrap();
    let topology = stored(count, dir.path().join("orders"));
    run(if checkpoints { topology.state_dir(dir.path().join("state")) } else { topology }, count)
}

pub const CASES: &[Case] = &[
    ("`Lines`", 500_000, read!(Lines, "", json)),
    ("`JsonLines`", 500_000, read!(JsonLines<Order>, "", json)),
    ("`Csv`", 500_000, read!(Csv<Order>, "id,customer,price,note\n", csv)),
    ("`JsonLinesFile`", 500_000, |count| write(count, false)),
    ("`JsonLinesFile`, exactly once", 500_000, |count| write(count, true)),
];
