//! Raw identifiers and names outside ASCII, wherever a name can stand.

use std::sync::mpsc::{Sender, channel};

use storm_core::prelude::*;

struct Quelle;

#[spout(emits(r#match = Größe { r#type: &str, 数量: u32 }, übrig = Größe))]
impl Quelle {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_to(Self::MATCH, Größe { r#type: "a", 数量: 1 });
        out.emit_to(Self::ÜBRIG, Größe { r#type: "b", 数量: 2 });
        Next::Done
    }
}

struct Zähler(Sender<String>);

#[bolt]
impl Zähler {
    #[input]
    fn r#in(&mut self, #[key] _type: &str, 数量: u32, tuple: TupleView<'_>, context: &Context) {
        let line = format!("{} {} {数量} {}", context.component(), tuple.stream(), tuple.schema());
        self.0.send(line).unwrap();
    }

    #[input]
    fn größe(&mut self, #[key] r#fn: &str) {
        self.0.send(r#fn.into()).unwrap();
    }
}

topology! {
    fn r#loop(result: Sender<String>) {
        spout 源 = Quelle;
        bolt r#struct = Zähler(result.clone()), tasks = 2;

        源.r#match -> r#struct.r#in: fields(r#type);
        源.übrig { r#fn: r#type } -> r#struct.größe: fields(r#fn);
    }
}

#[test]
fn names_reach_the_runtime_without_their_prefix() {
    let (result, lines) = channel();
    let topology = r#loop(result);
    assert_eq!(topology.name(), "loop");
    topology.run().unwrap();
    let mut lines: Vec<_> = lines.try_iter().collect();
    lines.sort();
    assert_eq!(lines, ["b", "struct match 1 Größe { type: String, 数量: u32 }"]);
}
