//! Turns a web server's access logs into visitors' sessions and the top URLs of each minute.

mod combined;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use storm_core::connectors::{Files, Lines, Print};
use storm_core::prelude::*;
use storm_core::window::{TopN, Window};
use storm_examples::in_order::{InOrder, Timed, utc};

/// What is left out of the results, and why.
#[tuple]
struct Skipped<'a> {
    cause: &'a str,
    line: &'a str,
}

struct Parse;

#[bolt(emits(Hit { visitor: &str, url: &str, time: i64, line: &str }, required bad = Skipped))]
impl Parse {
    fn execute(&mut self, line: &str, out: &mut Out<Self>) {
        match combined::parse(line) {
            Ok(hit) => out.emit(Hit { visitor: hit.address, url: hit.url, time: hit.time, line }),
            Err(_) if line.trim().is_empty() => {}
            Err(cause) => out.emit(Skipped { cause, line }),
        }
    }
}

/// Takes late hits out while their lines are at hand: a window knows only their keys and times.
struct Punctual;

#[bolt(emits(Visit { visitor: &str, url: &str, time: i64 }, required late = Skipped), needs_event_time)]
impl Punctual {
    fn execute(&mut self, visitor: &str, url: &str, time: i64, line: &str, out: &mut Out<Self>) {
        if out.is_late(time) {
            out.emit(Skipped { cause: "it is late, past --disorder", line });
        } else {
            out.emit(Visit { visitor, url, time });
        }
    }
}

struct Format;

#[bolt(emits(Timed))]
impl Format {
    #[input]
    fn top(&mut self, start: i64, time: i64, rank: u64, key: &str, value: u64, out: &mut Out<Self>) {
        // The rank is padded so that a minute's lines sort by it.
        out.emit(Timed { time, text: &format!("top\t{}\t{rank:>4}\t{value}\t{key}", utc(start)) });
    }

    #[input]
    fn session(&mut self, start: i64, end: i64, time: i64, key: &str, value: u64, out: &mut Out<Self>) {
        out.emit(Timed { time, text: &format!("session\t{}\t{}\t{value}\t{key}", utc(start), utc(end)) });
    }
}

struct Warn;

#[bolt]
impl Warn {
    #[input]
    fn skipped(&mut self, cause: &str, line: &str) {
        eprintln!("top_urls: skipped a line because {cause}: {line}");
    }

    #[input]
    fn unreadable(&mut self, position: &str, cause: &str, raw: &[u8]) {
        eprintln!("top_urls: skipped {position}: {cause}: {}", String::from_utf8_lossy(raw));
    }

    /// Just after a resume, a window knows of a later watermark than `Punctual` does.
    #[input]
    fn late(&mut self, key: &str, time: i64) {
        eprintln!("top_urls: skipped a late hit of {key} at {}", utc(time));
    }
}

topology! {
    fn top_urls(files: Files, top: usize, gap: Duration, disorder: Duration) {
        spout lines = Lines::new(files.clone());
        bolt parse = Parse, event_time(time) = disorder;
        bolt punctual = Punctual;
        bolt sessions = Window::session(gap).count(), executors = 2;
        bolt minutes = Window::tumbling(Duration::from_secs(60)).count(), executors = 2;
        bolt rank = TopN::new(top).per_window();
        bolt format = Format;
        bolt in_order = InOrder;
        bolt print = Print::values();
        bolt warn = Warn;

        lines { line: text } -> parse: none;
        parse -> punctual: none;
        punctual { key: visitor } -> sessions: fields(key);
        punctual { key: url } -> minutes: fields(key);
        minutes -> rank: fields(end);
        rank -> format.top: shuffle;
        sessions -> format.session: shuffle;
        format -> in_order: global;
        in_order -> print: none;

        lines.failures -> warn.unreadable: global;
        parse.bad -> warn.skipped: global;
        punctual.late -> warn.skipped: global;
        sessions.late -> warn.late: global;
        minutes.late -> warn.late: global;
    }
}

/// Reads access logs in the combined format, and prints in order of time, with tabs between:
///
/// top MINUTE RANK HITS URL
///
/// session START END HITS ADDRESS
///
/// Lines that are bad or late go to standard error. It fails if there is no other line.
#[derive(Parser)]
#[command(name = "top_urls")]
struct Args {
    /// Files, directories or glob patterns; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// How many URLs to print for each minute
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..10_000))]
    top: u16,
    /// A session ends this long after its last hit
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = humantime::parse_duration)]
    gap: Duration,
    /// A line is late if it is more than this older than one before it in its file
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    disorder: Duration,
    /// The encoding of files without a byte-order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: String,
}

fn main() -> ExitCode {
    let (args, cli) = storm_core::cli::parse::<Args>();
    let files = Files::all(&args.files).encoding(args.encoding);
    let summary = cli.run(top_urls(files, args.top.into(), args.gap, args.disorder));
    if summary["warn"].executed > 0 && summary["minutes"].executed == 0 {
        eprintln!("top_urls: no line is in the combined log format");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
