//! Counts the words of files or standard input, on every core.

mod ranking;
mod words;

use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use storm_core::connectors::{Files, Lines, Progress};
use storm_core::prelude::*;

use ranking::Ranking;

struct Split;

#[bolt(emits(Word { word: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        words::each(text, |word| out.emit(Word { word }));
    }
}

struct Count;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { word, count: *count });
    }
}

struct Report {
    ranking: Ranking,
    top: usize,
    bar: ProgressBar,
}

// Totals arrive only after the last checkpoint, and a resumed run sends them all again.
#[bolt(stateless)]
impl Report {
    fn execute(&mut self, word: &str, count: u64) {
        self.ranking.add(word, count);
    }

    fn finish(&mut self) -> Result<(), String> {
        self.bar.finish_and_clear();
        match self.ranking.print(self.top, io::stdout().lock()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("standard output: {error}")),
            _ => Ok(()),
        }
    }
}

topology! {
    /// Prints the `top` commonest words of `files`.
    fn word_count(files: Files, top: usize, threads: usize, bar: ProgressBar) {
        spout lines = Lines::new(files.clone()), executors = threads;
        bolt split = Split;
        bolt count = Count, executors = threads;
        bolt report = Report { ranking: Ranking::default(), top, bar: bar.clone() };

        lines -> split: none;
        split -> count: fields(word);
        count -> report: global;
    }
}

/// Counts the words between white space, and prints COUNT<TAB>WORD, highest count first.
#[derive(Parser)]
#[command(name = "word_count")]
struct Args {
    /// Files, directories or glob patterns; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// Print only the N commonest words
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The encoding of files without a byte-order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
    /// Refuse a line of more bytes than this
    #[arg(long, value_name = "N", default_value_t = Files::MAX_LINE_BYTES)]
    max_line_bytes: usize,
    /// How many threads read, and how many count [default: one each per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

/// Draws `bar` until it is finished, unless the run is short.
fn draw(bar: &ProgressBar, progress: &Progress) {
    std::thread::sleep(Duration::from_millis(500));
    let template = match progress.total() {
        Some(_) => "{wide_bar} {bytes}/{total_bytes}, {eta} left",
        None => "{spinner} {bytes}, {bytes_per_sec}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    while !bar.is_finished() {
        bar.update(|state| {
            state.set_len(progress.total().unwrap_or_default());
            state.set_pos(progress.read());
        });
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn main() {
    let (args, cli) = storm_core::cli::parse::<Args>();
    let mut files = Files::all(&args.files).encoding(args.encoding).max_line_bytes(args.max_line_bytes);
    let bar = ProgressBar::no_length();
    let typed = args.files.iter().any(|file| file == "-") && io::IsTerminal::is_terminal(&io::stdin());
    if !bar.is_hidden() && !typed {
        let (bar, progress) = (bar.clone(), Progress::default());
        files = files.progress(&progress);
        std::thread::spawn(move || draw(&bar, &progress));
    }

    let threads = args.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let result = cli.try_run(word_count(files, args.top.unwrap_or(usize::MAX), threads, bar.clone()));
    bar.finish_and_clear();
    if result.unwrap_or_else(|exit| exit.exit()).stopped {
        eprintln!("word_count: stopped before the end of the input");
    }
}
