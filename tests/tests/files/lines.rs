//! Which files are read, how they are cut into lines, and what is said about bad ones.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::{Collector, Files, Lines, Progress};
use storm_core::prelude::*;

use crate::support::*;

/// Lines of many lengths, and a file of them with mixed line ends in some encoding.
pub fn random_file(rng: &mut Xoshiro256PlusPlus, count: usize) -> (Vec<String>, Vec<u8>) {
    // In UTF-16 the last two hold the bytes of LF and CR.
    let pieces = ["a", " ", "é", "😀", "0123456789012345678901234567890", "\u{10a}", "\u{d0a}"];
    let (mut lines, mut text) = (Vec::new(), String::new());
    for index in 0..count {
        let line: String = (0..rng.random_range(0..6)).map(|_| *pieces.choose(rng).unwrap()).collect();
        let ends: &[_] =
            if line.is_empty() && text.ends_with('\r') { &["\r", "\r\n"] } else { &["\n", "\r", "\r\n"] };
        text += &line;
        if index + 1 < count || line.is_empty() || rng.random() {
            text += ends.choose(rng).unwrap();
        }
        lines.push(line);
    }
    let bytes = match rng.random_range(0..5) {
        0 => format!("\u{feff}{text}").into_bytes(),
        1 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        2 => utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        _ => text.into_bytes(),
    };
    (lines, bytes)
}

#[test]
fn any_number_of_tasks_read_each_line_once() {
    for seed in 0..60 {
        let (dir, mut rng) = (Dir::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
        let (lines, bytes) = random_file(&mut rng, seed as usize);
        let files = Files::new(dir.write("text", bytes)).split_bytes(rng.random_range(16..60));
        assert_eq!(read(&files, 1).unwrap(), lines, "seed {seed}");
        assert_eq!(sorted(read(&files, rng.random_range(2..8)).unwrap()), sorted(lines), "seed {seed}");
    }
}

#[test]
fn line_ends_and_characters_may_straddle_blocks() {
    let dir = Dir::new();
    for len in 65_530..65_540 {
        let lines = ["x".repeat(len), "😀".to_owned(), "y".repeat(200_000), "z".to_owned()];
        assert!(read(dir.write("text", lines.join("\r\n")), 1).unwrap() == lines, "{len}");
    }
}

#[test]
fn tasks_share_one_large_file_evenly() {
    let (dir, progress) = (Dir::new(), Progress::default());
    let path = dir.write("text", format!("{}\n", "x".repeat(99)).repeat(10_000));
    let files = Files::new(path).split_bytes(4096).progress(&progress);
    let summary = gather(files, 4, Collector::new()).run().unwrap();
    let read = summary.components.iter().find(|component| component.name == "read").unwrap();
    let emitted: Vec<_> = read.tasks.iter().map(|(_, task)| task.emitted).collect();
    assert!(emitted.iter().all(|lines| (2400..2600).contains(lines)), "{emitted:?}");
    assert_eq!((progress.read(), progress.total()), (1_000_000, Some(1_000_000)));
}

#[test]
fn empty_files_have_no_lines() {
    let dir = Dir::new();
    for bytes in [&b""[..], b"\xef\xbb\xbf", b"\xff\xfe"] {
        assert_eq!(read(dir.write("text", bytes), 3).unwrap(), [""; 0]);
    }
    assert_eq!(read(dir.write("text", "\n"), 3).unwrap(), [""]);
}

#[test]
fn patterns_and_directories_list_each_visible_file_once() {
    let dir = Dir::new();
    for name in
        ["logs/b.log", "logs/a.log", "logs/.a.log", "logs/old/c.log", "logs/.git/d", "logs/e.txt", "[x]"]
    {
        dir.write(name, name);
    }
    let list = |names: &[&str]| read(Files::all(names.iter().map(|name| dir.path(name))), 1).unwrap();
    assert_eq!(list(&["logs/*.log"]), ["logs/a.log", "logs/b.log"]);
    assert_eq!(list(&["logs/**/*.log"]), ["logs/a.log", "logs/b.log", "logs/old/c.log"]);
    assert_eq!(list(&["logs/e*", "logs"]), ["logs/e.txt", "logs/a.log", "logs/b.log", "logs/old/c.log"]);
    assert_eq!(list(&["[x]", "logs/.a.log", "[x]"]), ["[x]", "logs/.a.log", "[x]"]);
    assert_eq!(read(dir.path("logs"), 3).unwrap().len(), 4);
}

#[test]
fn a_missing_input_is_named() {
    let dir = Dir::new();
    assert_fails(read(Files::all([dir.write("here", "a"), dir.path("gone")]), 2), &["gone: No such file"]);
    assert_fails(read(dir.path("*.log"), 1), &["*.log: no file has this name or matches"]);
}

#[test]
fn a_named_encoding_yields_to_a_byte_order_mark() {
    let dir = Dir::new();
    let decode = |bytes: &[u8], name| read(Files::new(dir.write("text", bytes)).encoding(name), 2);
    assert_eq!(decode(b"caf\xe9\r\n\x80", "Latin1").unwrap(), ["café", "€"]);
    assert_eq!(decode(b"\x93\xfa\x96\x7b\n", "shift_jis").unwrap(), ["日本"]);
    assert_eq!(decode(&utf16("a\nb", u16::to_be_bytes), "utf-16be").unwrap(), ["a", "b"]);
    assert_eq!(decode("\u{feff}café".as_bytes(), "latin1").unwrap(), ["café"]);
    assert_fails(decode(b"a", "klingon"), &["`klingon` is not a known encoding"]);
    assert_fails(decode(b"\xff\xfe\0\0a\0\0\0", "utf-8"), &["text: it is UTF-32"]);
    assert_fails(decode(b"\xff\xfea\0\n\0b", "utf-8"), &["text:2: the text is not valid UTF-16LE"]);
}

#[test]
fn bad_lines_are_rejected_with_their_true_numbers() {
    let dir = Dir::new();
    let line = |number: usize| match number % 50 {
        7 => b"caf\xe9".to_vec(),
        30 => vec![b'x'; 101],
        _ => vec![b'x'; number % 101],
    };
    for (end, tasks) in [("\n", 1), ("\n", 3), ("\r\n", 4), ("\r", 5)] {
        let path = dir.write("text", (1..=307).map(line).collect::<Vec<_>>().join(end.as_bytes()));
        let (files, lines, bad) = (Files::new(&path).split_bytes(16), Collector::new(), Collector::new());
        simulate(gather_both(files.max_line_bytes(100), tasks, lines.clone(), bad.clone())).unwrap();

        let expected = (1..=307).filter_map(|number| match number % 50 {
            7 => Some((at(&path, number), "the text is not valid UTF-8".to_owned(), line(number))),
            30 => Some((
                at(&path, number),
                "the line is past the limit of 100 bytes".to_owned(),
                vec![b'x'; 100],
            )),
            _ => None,
        });
        let found = bad
            .take()
            .into_iter()
            .map(|bad| (bad.position, bad.cause.split(':').next().unwrap().into(), bad.raw));
        assert_eq!(sorted(found.collect()), sorted(expected.collect()));
        assert_eq!(lines.take().len(), 307 - 13);
    }
}

#[test]
fn a_line_far_past_the_limit_is_rejected_once() {
    let (dir, lines, bad) = (Dir::new(), Collector::new(), Collector::new());
    let path = dir.write("text", format!("a\n{}\nb\n", "x".repeat(500_000)));
    let files = Files::new(&path).max_line_bytes(70_000);
    simulate(gather_both(files.clone(), 2, lines.clone(), bad.clone())).unwrap();
    assert_eq!(lines.take_sorted(), ["a", "b"]);
    assert_eq!(bad.take().into_iter().map(|bad| bad.position).collect::<Vec<_>>(), [at(&path, 2)]);
    assert_fails(read(files, 1), &[&at(&path, 2), "limit of 70000 bytes"]);
}

struct Parse;

#[bolt(emits(Event { time: i64 }))]
impl Parse {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) -> Result<(), std::num::ParseIntError> {
        text.parse().map(|time| out.emit(Event { time }))
    }
}

#[test]
fn dead_letters_carry_file_and_line() {
    topology! {
        fn parse(files: Files, bad: Collector<Failed>) {
            spout read = Lines::new(files.clone()), tasks = 3, retry = Retry::times(1);
            bolt parse = Parse;
            bolt log = bad.sink();

            read -> parse: shuffle;
            read.failures -> log: global;
        }
    }
    let (dir, bad) = (Dir::new(), Collector::new());
    let path = dir.write("text", format!("{0}x\n{0}y\n", "12345\n".repeat(100)));
    simulate(parse(Files::new(&path).split_bytes(64), bad.clone()).max_pending(2)).unwrap();
    assert_eq!(
        sorted(bad.take().into_iter().map(|bad| bad.position).collect()),
        [at(&path, 101), at(&path, 202)]
    );
}

struct Judge;

#[bolt(emits(Verdict { late: bool, watermark: i64 }))]
impl Judge {
    fn execute(&mut self, time: i64, out: &mut Out<Self>) {
        out.emit(Verdict { late: out.is_late(time), watermark: out.watermark() });
    }
}

#[test]
fn a_backfill_has_a_watermark_that_waits_for_every_file() {
    topology! {
        fn judge(files: Files, tasks: usize, verdicts: Collector<(bool, i64)>) {
            spout read = Lines::new(files.clone()), executors = tasks;
            bolt parse = Parse, executors = 2, event_time(time) = Duration::ZERO;
            bolt judge = Judge;
            bolt sink = verdicts.sink();

            read -> parse: shuffle;
            parse -> judge: global;
            judge -> sink: global;
        }
    }
    let (dir, verdicts) = (Dir::new(), Collector::new());
    let text: String = (0..2000).map(|second| format!("{second}000\n")).collect();
    let files = Files::all([dir.write("a", &text), dir.write("b", &text)]).split_bytes(64);
    for tasks in [2, 3] {
        simulate(judge(files.clone(), tasks, verdicts.clone()).max_pending(20)).unwrap();
        let verdicts = verdicts.take();
        assert_eq!(verdicts.iter().filter(|(late, _)| !late).count(), 4000);
        assert!(verdicts.iter().any(|&(_, watermark)| watermark > 0), "the watermark never moved");
    }
}
