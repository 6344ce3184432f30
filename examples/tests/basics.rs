//! The examples that take no input: `parallelism`, `groupings` and `reliable`.

use std::collections::BTreeMap;
use std::process::Command;

fn output(program: &str) -> String {
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn sorted<'a>(items: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items
}

#[test]
fn parallelism_shows_ten_threads_running_twelve_tasks() {
    let output = output(env!("CARGO_BIN_EXE_parallelism"));
    let threads =
        "blue-0 blue-1 green-0 green-0 green-1 green-1 yellow-0 yellow-1 yellow-2 yellow-3 yellow-4 yellow-5";
    let expected = threads.split(' ').zip(1..).map(|(thread, task)| {
        format!("thread {thread} runs task {task} of {}", thread.split_once('-').unwrap().0)
    });
    assert_eq!(
        sorted(output.lines().filter(|line| line.starts_with("thread"))),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn groupings_shows_what_each_task_got() {
    let output = output(env!("CARGO_BIN_EXE_groupings"));
    let mut got = BTreeMap::<_, Vec<_>>::new();
    for line in output.lines() {
        let [grouping, _task, words] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        got.entry(grouping).or_default().push(words);
    }
    let text = "the cat and the dog and the bird saw the fox run";
    assert_eq!(got.len(), 9);
    assert_eq!(got.remove("all").unwrap(), [text; 3]);
    assert_eq!(got["global"], [text, "", ""]);
    assert_eq!(got["none"], [text]);
    assert_eq!(got["direct"], ["the cat and the dog and the saw the fox run", "", "bird"]);
    assert_eq!(got["custom"], ["cat and dog and bird fox", "run", "the the the saw the"]);
    for shuffled in ["shuffle", "local_or_shuffle"] {
        assert!(got[shuffled].iter().all(|words| words.split(' ').count() == 4));
    }
    let tasks_with_the = |grouping| got[grouping].iter().filter(|words| words.contains("the")).count();
    assert_eq!((tasks_with_the("fields"), tasks_with_the("partial_key")), (1, 2));
    for tasks in got.values() {
        assert_eq!(sorted(tasks.iter().flat_map(|words| words.split_whitespace())), sorted(text.split(' ')));
    }
}

#[test]
fn reliable_charges_or_reports_every_order_once() {
    let output = output(env!("CARGO_BIN_EXE_reliable"));
    let receipts = (1..=9).map(|id| format!(r#"{{"charged":{id},"replayed":{}}}"#, id % 3 == 0));
    let letter = r#"{"component":"charge","cause":"1000 cents is over the limit","attempts":4,"position":"","tuple":"{\"id\":10,\"cents\":1000}","raw":[]}"#;
    assert_eq!(sorted(output.lines()), receipts.chain([letter.to_owned()]).collect::<Vec<_>>());
}
