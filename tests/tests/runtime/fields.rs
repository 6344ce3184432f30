//! What a tuple can carry, and how it is read.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::json;
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;
use storm_core::{FieldValue, OwnedTuple};

use crate::parts::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Count(u32),
    Named { name: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Nested {
    #[serde(skip_serializing_if = "Option::is_none", default)]
    note: Option<String>,
    #[serde(flatten)]
    rest: BTreeMap<String, Loose>,
}

#[tuple]
#[derive(Debug, Clone, PartialEq)]
struct Everything {
    flag: bool,
    small: (u8, i8),
    a: u8,
    b: i8,
    c: u16,
    d: i16,
    e: u32,
    f: i32,
    g: u64,
    h: i64,
    i: usize,
    j: isize,
    wide: u128,
    signed_wide: i128,
    single: f32,
    double: f64,
    letter: char,
    text: String,
    bytes: Vec<u8>,
    maybe: Option<i32>,
    list: Vec<String>,
    map: HashMap<u8, f64>,
    address: std::net::IpAddr,
    nested: Nested,
    json: serde_json::Value,
}

fn everything(n: usize) -> Everything {
    macro_rules! end {
        ($ty:ty) => {
            [<$ty>::MIN, <$ty>::MAX, n as $ty][n % 3]
        };
    }
    Everything {
        flag: n.is_multiple_of(2),
        small: (end!(u8), end!(i8)),
        a: end!(u8),
        b: end!(i8),
        c: end!(u16),
        d: end!(i16),
        e: end!(u32),
        f: end!(i32),
        g: end!(u64),
        h: end!(i64),
        i: end!(usize),
        j: end!(isize),
        wide: end!(u128),
        signed_wide: end!(i128),
        single: end!(f32),
        double: end!(f64),
        letter: ['\0', 'é', '🦀'][n % 3],
        text: "aé\0🦀".chars().cycle().take(n % 23).collect(),
        bytes: (0..n % 19).map(|byte| (byte * 50) as u8).collect(),
        maybe: (n % 2 == 1).then_some(-1),
        list: vec![String::new(); n % 3],
        map: HashMap::from([(1, 0.5), (2, -1e300)]),
        address: "::1".parse().unwrap(),
        nested: Nested {
            note: (n % 2 == 1).then(|| "note".into()),
            rest: [("x".into(), Loose::Count(3)), ("y".into(), Loose::Named { name: "z".into() })].into(),
        },
        json: json!({"a": [1, -2, 2.5, null, u64::MAX], "b": {"c": n}, "d": true}),
    }
}

struct Keep(Log<Everything>);

#[bolt]
impl Keep {
    fn execute(&mut self, #[whole] tuple: Everything) {
        self.0.push(tuple);
    }
}

struct ThroughJson;

#[bolt(emits(Everything))]
impl ThroughJson {
    fn execute(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) {
        out.emit_json("default", None, &serde_json::to_string(&tuple).unwrap()).unwrap();
    }
}

#[test]
fn every_type_of_field_arrives_as_it_was_sent() {
    topology! {
        fn carry(direct: Log<Everything>, converted: Log<Everything>) {
            spout source = Iter::new((0..300).map(everything)), retry = Retry::default();
            bolt direct = Keep(direct.clone());
            bolt json = ThroughJson;
            bolt converted = Keep(converted.clone());
            source -> direct: shuffle;
            source -> json: shuffle;
            json -> converted: shuffle;
        }
    }
    let (direct, converted) = (Log::default(), Log::default());
    carry(direct.clone(), converted.clone()).run().unwrap();
    let expected: Vec<_> = (0..300).map(everything).collect();
    assert_eq!(direct.take(), expected);
    assert_eq!(converted.take(), expected);
}

struct Some1(Log<String>);

#[bolt]
impl Some1 {
    fn execute(&mut self, json: &serde_json::Value, label: &str, h: i64) {
        self.0.push(format!("{} {label} {h}", json["b"]["c"]));
    }
}

struct Some2(Log<String>);

#[bolt]
impl Some2 {
    fn execute(&mut self, bytes: &[u8]) {
        self.0.push(format!("{bytes:?}"));
    }
}

#[test]
fn each_subscriber_reads_its_own_few_fields() {
    topology! {
        fn project(log: Log<String>) {
            spout source = Iter::new([everything(2)]);
            bolt one = Some1(log.clone());
            bolt two = Some2(log.clone()), tasks = 2;
            source { label: text } -> one: shuffle;
            source -> two: fields(list);
        }
    }
    let log = Log::default();
    project(log.clone()).run().unwrap();
    assert_eq!(log.sorted(), ["2 aé 2", "[0, 50]"]);
}

#[test]
fn fields_larger_than_a_batch_and_floats_that_are_no_numbers_arrive_whole() {
    #[tuple]
    struct Large {
        text: String,
        bytes: Vec<u8>,
        float: f64,
    }
    const SIZES: [usize; 7] = [0, 1 << 20, 3, 70_000, 70_000, 3 << 20, 16];
    struct Check(Log<usize>);
    #[bolt]
    impl Check {
        fn execute(&mut self, text: &str, bytes: &[u8], float: f64) {
            assert!(text == "x".repeat(text.len()) && bytes == vec![7; text.len() / 2] && float.is_nan());
            self.0.push(text.len());
        }
    }
    topology! {
        fn large(log: Log<usize>) {
            spout source = Iter::new(SIZES.map(|n| Large { text: "x".repeat(n), bytes: vec![7; n / 2], float: f64::NAN }));
            bolt check = Check(log.clone());
            source -> check: shuffle;
        }
    }
    let log = Log::default();
    large(log.clone()).run().unwrap();
    assert_eq!(log.take(), SIZES);
}

#[derive(Debug, Clone, Deserialize)]
struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("it will not"))
    }
}

#[test]
fn a_field_that_cannot_be_encoded_stops_the_run() {
    topology! {
        fn unwritable(sink: Collector<serde_json::Value>) {
            spout source = Iter::values([Unwritable]);
            bolt sink = sink.sink();
            source -> sink: shuffle;
        }
    }
    let sink = Collector::new();
    assert_says(unwritable(sink.clone()).run().unwrap_err(), &["`source`", "`Unwritable`", "it will not"]);
    assert!(sink.take().is_empty());
}

#[tuple]
struct Order {
    id: u32,
    item: &str,
    tags: Vec<i8>,
}

struct Orders;

#[spout(emits(Number, orders = Order))]
impl Orders {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Order { id: 7, item: "tea", tags: vec![-1] });
        Next::Done
    }
}

struct Own(Log<OwnedTuple>);

#[bolt]
impl Own {
    fn execute(&mut self, tuple: TupleView<'_>) {
        self.0.push(tuple.into());
    }
}

#[test]
fn a_view_reads_any_tuple_by_position_or_name() {
    topology! {
        fn viewed(log: Log<OwnedTuple>) {
            spout shop = |task| in_each(task, Orders), tasks = 2;
            bolt own = Own(log.clone()), tasks = 2;
            shop.orders { name: item } -> own: all;
        }
    }
    let log = Log::default();
    viewed(log.clone()).run().unwrap();
    let tuples = log.take();
    let mut origins: Vec<_> = tuples.iter().map(|tuple| (tuple.view().task(), tuple.view().id())).collect();
    origins.sort_unstable();
    let [a, b, c, d] = origins[..] else { panic!() };
    assert!(a == b && c == d && (a.0, c.0) == (3, 4) && a.1 != c.1);

    let view = tuples[0].view();
    assert_eq!((view.component(), view.stream()), ("shop", "orders"));
    assert!(matches!(
        (view.at(0), view.field("name")),
        (Ok(FieldValue::Unsigned(7)), Ok(FieldValue::Text("tea")))
    ));
    assert_eq!(view.get::<Vec<i8>>("tags").unwrap(), [-1]);
    assert_eq!(view.to_string(), "7\ttea\t[-1]");
    assert_eq!(serde_json::to_value(view).unwrap(), json!({"id": 7, "name": "tea", "tags": [-1]}));
    assert_eq!(view.decode::<(u32, String, Vec<i8>)>().unwrap(), (7, "tea".into(), vec![-1]));
    assert_says(view.at(3).unwrap_err(), &["no field at position 3"]);
    assert_says(view.field("item").unwrap_err(), &["no field `item`", "name: String"]);
    assert_says(view.get::<u64>("id").unwrap_err(), &["`id: u32` was read as `u64`"]);
    assert_says(view.decode::<(u32, String)>().unwrap_err(), &["does not read as"]);
    assert_says(tuples[0].read::<Number>().unwrap_err(), &["does not read as `Number"]);
}
