//! JSON Lines and CSV as tuple structs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use storm_core::connectors::{Collector, Csv, Files, JsonLines};
use storm_core::prelude::*;
use storm_core::{Error, Simulation};

use crate::support::*;

#[tuple]
#[derive(Deserialize)]
struct Order<'a> {
    order_id: u64,
    item: &'a str,
    #[serde(rename = "cost")]
    price: Option<f64>,
    paid: bool,
}

type Row = (u64, String, Option<f64>, bool);

fn orders() -> Vec<Row> {
    vec![(1, "tea, \"green\"".into(), Some(2.5), true), (2, "café\n\nau lait".into(), None, false)]
}

topology! {
    fn json(files: Files, rows: Collector<Row>, bad: Collector<Failed>) {
        spout read = JsonLines::<Order>::new(files.clone()), tasks = 3;
        bolt sink = rows.sink();
        bolt log = bad.sink();

        read -> sink: global;
        read.failures -> log: global;
    }
}

type SetUp = fn(Csv<Order<'static>>) -> Csv<Order<'static>>;

topology! {
    fn csv(files: Files, set_up: SetUp, rows: Collector<Row>, bad: Collector<Failed>) {
        spout read = set_up(Csv::<Order>::new(files.clone())), tasks = 3;
        bolt sink = rows.sink();
        bolt log = bad.sink();

        read -> sink: global;
        read.failures -> log: global;
    }
}

/// Each bad row's line, cause and bytes.
type Bad = Vec<(usize, String, Vec<u8>)>;

fn decode(
    bytes: &[u8],
    topology: impl Fn(Files, Collector<Row>, Collector<Failed>) -> Topology,
) -> Result<(Vec<Row>, Bad), Error> {
    let (dir, rows, bad) = (Dir::new(), Collector::new(), Collector::new());
    simulate(topology(Files::new(dir.write("orders", bytes)).split_bytes(16), rows.clone(), bad.clone()))?;
    let mut rows = rows.take();
    rows.sort_by_key(|row| row.0);
    let line = |bad: &Failed| bad.position.rsplit_once("orders:").unwrap().1.parse().unwrap();
    Ok((rows, sorted(bad.take().into_iter().map(|bad| (line(&bad), bad.cause, bad.raw)).collect())))
}

fn decode_csv(bytes: impl AsRef<[u8]>, set_up: SetUp) -> Result<(Vec<Row>, Bad), Error> {
    decode(bytes.as_ref(), |files, rows, bad| csv(files, set_up, rows, bad))
}

#[track_caller]
fn assert_bad(found: &Bad, expected: &[(usize, &str, &[u8])]) {
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((line, cause, raw), expected) in found.iter().zip(expected) {
        assert_eq!((*line, &raw[..]), (expected.0, expected.2));
        assert!(cause.contains(expected.1), "line {line}: {cause}");
    }
}

/// A text as different programs would save it.
fn saved_forms(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = utf16(&windows, u16::to_le_bytes);
    [text.into(), text.trim_end_matches('\n').into(), text.replace('\n', "\r").into(), windows.into(), wide]
}

#[test]
fn json_lines_borrow_even_escaped_text() {
    let text = r#"{"order_id": 1, "item": "tea, \"green\"", "cost": 2.5, "paid": true, "more": [1]}

 {"paid": false, "item": "caf\u00e9\n\nau lait", "order_id": 2}
"#;
    for bytes in saved_forms(text) {
        assert_eq!(decode(&bytes, json).unwrap(), (orders(), vec![]));
    }
}

#[test]
fn bad_json_lines_are_rejected_whole() {
    let lines: [&[u8]; 6] = [
        br#"{"order_id": "7", "item": "a", "paid": true}"#,
        br#"{"order_id": 1, "item": "a", "paid": true}"#,
        br#"{"item": "a\n", "paid": true}"#,
        br#"[1, "a", null, true]"#,
        b"{\"order_id\": 2, \"item\": \"\xe9\", \"paid\": true}",
        br#"{"order_id": 3, "it"#,
    ];
    let (rows, bad) = decode(&lines.join(&b"\r\n"[..]), json).unwrap();
    assert_eq!(rows, [(1, "a".to_owned(), None, true)]);
    let causes =
        ["expected u64 at column 16", "", "missing field `order_id`", "no JSON object", "UTF-8", "EOF"];
    assert_bad(&bad, &[0, 2, 3, 4, 5].map(|index| (index + 1, causes[index], lines[index])));
}

const CLEAN: &str =
    "order_id,item,cost,paid\n1,\"tea, \"\"green\"\"\",2.5,true\n2,\"café\n\nau lait\",,false\n";

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let (tea, coffee) = ("\"tea, \"\"green\"\"\"", "\"café\n\nau lait\"");
    let texts = [
        CLEAN.to_owned(),
        format!("Order ID;ITEM;Cost;Paid\n1;{tea};2.5;TRUE\n2;{coffee};;FALSE\n"),
        format!("paid\t\"a\n\nnote\"\titem\torderId\tcost\nyes\tx\t{tea}\t1\t 2.5\n0\t\t{coffee}\t2\t \n"),
        format!("sep=:\norder_id:item:cost:paid\n1:{tea}:2.5:true\n2:{coffee}::false\n"),
        format!("\n|||\norder_id|item|cost|paid||\n\n1|{tea}|2.5|true||\n|||\n  \n2|{coffee}||false\n\n"),
        format!("order_id,item,cost,paid\n1,{tea},2.5,true,\norder_id,item,cost,paid\n2,{coffee},,false\n"),
    ];
    for text in texts {
        for bytes in saved_forms(&text) {
            assert_eq!(decode_csv(bytes, |csv| csv).unwrap(), (orders(), vec![]), "{text}");
        }
    }
    let titled = format!("Orders, \"May\n\n{}", CLEAN.replace(',', ":").replace("tea:", "tea,"));
    assert_eq!(decode_csv(titled, |csv| csv.skip_lines(2).separator(b':')).unwrap(), (orders(), vec![]));
    assert_eq!(decode_csv("", |csv| csv).unwrap(), (vec![], vec![]));
}

#[test]
fn spaces_are_padding_only_if_the_header_has_them() {
    let item = |text: &str| decode_csv(text, |csv| csv).unwrap().0.remove(0).1;
    assert_eq!(item("order_id, item, paid\n1, tea, true"), "tea");
    assert_eq!(item("order_id,item,paid\n1, tea, true"), " tea");
}

#[test]
fn bad_csv_rows_are_rejected_whole() {
    let rows: [&[u8]; 9] = [
        b"order_id;item;cost;paid",
        b"1;\"a\r\nb\";2,5;true",
        b"2;a;true",
        b"3;a;;true;more",
        b"4;\"\xe9\r\n9;a;;true\r\n\";;true",
        b"5;a;;true",
        b"6;a;;maybe",
        b"6;a;NaN;true",
        b"7;\"a;;true\r\n8;a;;true",
    ];
    let (good, bad) = decode_csv(rows.join(&b"\r\n"[..]), |csv| csv).unwrap();
    assert_eq!(good, [(5, "a".to_owned(), None, true)]);
    let expected = [
        (2, "column `cost`: \"2,5\" is not a number", rows[1]),
        (4, "the row has 3 cells, and the header has 4", rows[2]),
        (5, "the row has 5 cells", rows[3]),
        (6, "not valid UTF-8", rows[4]),
        (10, "column `paid`: \"maybe\" is not true or false", rows[6]),
        (11, "column `cost`: \"NaN\" is not a number", rows[7]),
        (12, "a quote opens in this row and never closes", rows[8]),
    ];
    assert_bad(&bad, &expected);
}

#[test]
fn a_header_that_does_not_fit_stops_the_run() {
    let refused = |text: &str, parts| assert_fails(decode_csv(text, |csv| csv), parts);
    refused("1,tea,2.5,true\n", &["orders:1: this row should be the header", "order_id, item, cost, paid"]);
    refused("order_id,name,paid\n1,tea,true\n", &["orders:2: no column is named `item`"]);
    refused("Item,ITEM,order_id,paid\n", &["orders:1: the header has two columns for field `item`"]);
    let (rows, _) = decode_csv("Item,item,order_id,paid\na,b,1,1", |csv| csv).unwrap();
    assert_eq!(rows[0].1, "b");
}

#[test]
fn csv_fills_enums_and_defaults() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
        Large,
    }

    #[tuple]
    #[derive(Deserialize)]
    struct Cup {
        #[serde(alias = "volume")]
        size: Size,
        #[serde(default)]
        lids: u8,
    }

    topology! {
        fn cups(path: PathBuf, rows: Collector<(Size, u8)>) {
            spout read = Csv::<Cup>::new(path.clone());
            bolt sink = rows.sink();

            read -> sink: global;
        }
    }
    let (dir, rows) = (Dir::new(), Collector::new());
    simulate(cups(dir.write("cups", "Volume\nSMALL\nLarge\n"), rows.clone())).unwrap();
    assert_eq!(rows.take(), [(Size::Small, 0), (Size::Large, 0)]);
}

#[test]
fn csv_resumes_with_its_header_wherever_the_file_stopped() {
    let text = format!("title\n{}", CLEAN.replace('\n', "\r\n"));
    for cut in 0..text.len() {
        let (dir, rows, bad) = (Dir::new(), Collector::new(), Collector::new());
        let files = Files::new(dir.write("orders", &text.as_bytes()[..cut])).follow();
        let topology =
            || checkpointed(csv(files.clone(), |csv| csv.skip_lines(1), rows.clone(), bad.clone()));
        let mut simulation = Simulation::new(topology(), 0).unwrap();
        settle(&mut simulation);
        dir.append("orders", &text.as_bytes()[cut..]);
        simulation.crash(topology()).unwrap();
        settle(&mut simulation);
        assert_eq!((rows.take(), bad.take()), (orders(), vec![]), "cut at {cut}");
    }
}

#[test]
fn a_finished_csv_that_grew_carries_on() {
    let (dir, rows, bad) = (Dir::new(), Collector::new(), Collector::new());
    let files = Files::new(dir.write("orders", CLEAN));
    let topology = || checkpointed(csv(files.clone(), |csv| csv, rows.clone(), bad.clone()));
    let mut simulation = Simulation::new(topology(), 0).unwrap();
    finish(&mut simulation).unwrap();
    assert_eq!(rows.take(), orders());
    dir.append("orders", "3,milk,,true\nfour,milk,,true\n");
    simulation.crash(topology()).unwrap();
    finish(&mut simulation).unwrap();
    assert_eq!(rows.take(), [(3, "milk".to_owned(), None, true)]);
    assert_eq!(bad.take()[0].position, at(&dir.path("orders"), 7));
}
