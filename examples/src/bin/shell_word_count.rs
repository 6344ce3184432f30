//! Components for a Java topology to run as shell components: `sentences` is a spout, and `count`
//! a bolt that reads `word` and emits `word` and `count`.

use clap::Parser;
use storm_core::connectors::multilang::{serve_bolt, serve_spout};
use storm_core::prelude::*;

/// Emits each sentence once, and again if it fails.
struct Sentences(Vec<String>);

#[spout(emits(Sentence { text: &str }))]
impl Sentences {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(text) = self.0.pop() else { return Next::Done };
        out.emit_with_id(text.clone(), Sentence { text: &text });
        Next::More
    }

    fn fail(&mut self, text: String, _why: Failure) {
        self.0.push(text);
    }
}

struct Count;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        *count += 1;
        out.emit(Total { word, count: *count });
    }
}

/// Speaks Storm's multilang protocol on standard input and output.
#[derive(Parser)]
enum Component {
    /// Emits the strings in the topology's setting `sentences`.
    Sentences,
    /// Emits each word's count so far.
    Count,
}

fn main() -> Result<(), storm_core::Error> {
    match Component::parse() {
        Component::Sentences => serve_spout(|storm| {
            let sentences =
                storm.conf.get("sentences").and_then(|list| list.as_array()).into_iter().flatten();
            Sentences(sentences.filter_map(|text| Some(text.as_str()?.to_owned())).collect())
        }),
        Component::Count => serve_bolt(|_| Count),
    }
}
