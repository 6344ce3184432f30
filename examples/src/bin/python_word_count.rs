//! Counts words with a spout and a bolt that are written in Python, on pystorm.

use storm_core::cli;
use storm_core::connectors::Print;
use storm_core::connectors::multilang::Shell;
use storm_core::prelude::*;

/// Stops the run once this many words have come, since a shell spout never says that it is done.
struct Count(u64);

#[bolt(emits(Total { count: u64, word: &str }))]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        *count += 1;
        self.0 = self.0.saturating_sub(1);
        if self.0 == 0 {
            out.request_stop();
        }
    }

    fn finish(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { count: *count, word });
    }
}

fn python(args: &Args, program: &str) -> Shell {
    Shell::new([&args.python, "-c", program]).conf("sentences", args.sentences.clone())
}

topology! {
    fn python_word_count(args: Args) {
        spout sentences = python(&args, include_str!("../../python/sentences.py")).spout(),
            emits(Sentence { text: &str });
        bolt split = python(&args, include_str!("../../python/split.py")).bolt(),
            executors = 2, reads(text: &str), emits(Word { word: &str });
        bolt count = Count(args.sentences.iter().flat_map(|text| text.split_whitespace()).count() as u64);
        bolt show = Print::values();

        sentences -> split: shuffle;
        split -> count: fields(word);
        count -> show: global;
    }
}

/// Counts the words of some sentences, which Python emits and splits.
#[derive(clap::Parser)]
struct Args {
    #[arg(required = true)]
    sentences: Vec<String>,
    /// A Python that has pystorm.
    #[arg(long, env = "PYTHON", default_value = "python3")]
    python: String,
}

fn main() {
    let (args, cli) = cli::parse::<Args>();
    cli.run(python_word_count(args));
}
