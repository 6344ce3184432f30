//! The multilang codec, and children that misbehave. The children are `sh` scripts.
#![cfg(feature = "multilang")]

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::multilang::Shell;
use storm_core::connectors::multilang::codec::{self, Input, Message, Verb};
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;

/// Answers the handshake and heartbeats, and runs `body` for each tuple, with its `$id` and `$values`.
fn child(body: &str) -> Shell {
    let script = r#"
        say() { printf '%s\nend\n' "$1"; }
        read -r _; read -r _; say "{\"pid\":$$}"
        while read -r line && read -r _; do
            id=${line#*\"id\":}; id=${id%%,*}; values=${line#*\"tuple\":}; values=${values%\}}
            case $line in *__heartbeat*) say '{"command":"sync"}' ;; *) BODY ;; esac
        done"#;
    Shell::new(["sh", "-c", &script.replace("BODY", body)])
}

const ECHO: &str = r#"say "{\"command\":\"emit\",\"tuple\":$values,\"anchors\":[$id],\"need_task_ids\":false}"
    say "{\"command\":\"ack\",\"id\":$id}""#;

topology! {
    fn through(shell: Shell, count: u64, seen: Collector<u64>) {
        spout numbers = Iter::values(0..count), retry = Retry::times(0);
        bolt shell = shell.clone().bolt(), reads(value: u64), emits(Echo { n: u64 });
        bolt sink = seen.sink();
        numbers -> shell: shuffle;
        shell -> sink: global;
    }
}

fn error_of(shell: Shell) -> String {
    through(shell, 3, Collector::new()).run().unwrap_err().to_string()
}

#[test]
fn tuples_cross_both_ways_and_are_acked() {
    let seen = Collector::new();
    let summary = through(child(ECHO), 500, seen.clone()).run().unwrap();
    assert_eq!(seen.take(), (0..500).collect::<Vec<_>>());
    assert_eq!(summary["numbers"].acked, 500);
}

#[test]
fn a_fault_quotes_the_child() {
    let cases = [
        ("echo 'disk on fire' >&2; exit 3", ["exit status: 3", "disk on fire"]),
        ("echo debugging", ["\"debugging\"", "not JSON"]),
        (r#"say '{"command":"emit","tuple":[1,2]}'"#, ["[1,2]", "it has 2 values"]),
        (r#"say '{"command":"emit","tuple":["one"]}'"#, ["field `n`", "expected u64"]),
        (r#"say '{"command":"emit","stream":"other","tuple":[1]}'"#, ["`other`", "not declared"]),
        (r#"say '{"command":"ack","id":"99"}'"#, ["\"99\"", "never had"]),
        (
            r#"say '{"command":"error","msg":"no luck"}'; say "{\"command\":\"fail\",\"id\":$id}""#,
            ["failed", "no luck"],
        ),
    ];
    for (body, wanted) in cases {
        let error = error_of(child(body));
        assert!(!error.contains("done`"), "it quotes the whole script: {error}");
        assert!(error.starts_with("`shell`") && wanted.iter().all(|text| error.contains(text)), "{error}");
    }
    assert!(error_of(Shell::new(["no-such-program"])).contains("cannot start `no-such-program`"));
}

#[test]
fn a_child_that_hangs_is_reported_and_killed_with_its_own_children() {
    let folder = tempfile::tempdir().unwrap();
    assert!(std::process::Command::new("mkfifo").arg(folder.path().join("pipe")).status().unwrap().success());
    let hang = child("tail -f /dev/null > pipe").directory(folder.path()).timeout(Duration::from_secs(2));
    // The pipe ends only when its writer has died.
    let reader = std::thread::spawn(move || std::fs::read(folder.path().join("pipe")).unwrap());
    assert!(error_of(hang).contains("has not answered for 2s"));
    assert_eq!(reader.join().unwrap(), b"");
}

#[test]
fn fuzz_the_codec_reads_what_it_writes_and_never_panics() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(8);
    for _ in 0..storm_tests::fuzz_cases(2000) {
        let pieces = ["end", "\n", "\r\n", "\"", "\\", "é", "{", " "];
        let text: String =
            (0..rng.random_range(0..8)).map(|_| pieces[rng.random_range(0..pieces.len())]).collect();
        let mut bytes = Vec::new();
        codec::write(&mut bytes, &Message::error(&text)).unwrap();
        let read: Message = codec::read(&mut &bytes[..]).unwrap().unwrap();
        assert_eq!((read.command, read.msg), (Verb::Error, Some(text)));

        let at = rng.random_range(0..bytes.len());
        assert!(
            codec::read::<Message>(&mut &bytes[..at.min(bytes.len() - 2)])
                .map_or(true, |read| read.is_none())
        );
        bytes[at] = rng.random();
        let _ = codec::read::<Input>(&mut &bytes[..]);
    }
    let padded: Message =
        codec::read(&mut &b"\r\n{\r\n\"command\": \"sync\"\r\n}\r\nend\r\n"[..]).unwrap().unwrap();
    assert_eq!(padded.command, Verb::Sync);
}
