//! Every part of the macros' syntax, run for its result.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::Key;
use storm_core::prelude::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Runs a topology and returns what it logged, sorted.
fn run(topology: impl FnOnce(Log) -> Topology) -> Vec<String> {
    let log = Log::default();
    topology(log.clone()).run().unwrap();
    let mut lines = log.lines();
    lines.sort();
    lines
}

struct Items<T>(std::vec::IntoIter<T>);

fn items<T>(items: impl Into<Vec<T>>) -> Items<T> {
    Items(items.into().into_iter())
}

#[spout(emits(T))]
impl<T: Tuple> Items<T> {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(item) = self.0.next() else { return Next::Done };
        out.emit(item);
        Next::More
    }
}

struct Record(Log);

#[bolt]
impl Record {
    fn execute(&self, tuple: TupleView<'_>) {
        self.0.push(format!("{} {tuple:?}", tuple.stream()));
    }
}

#[tuple]
#[derive(Debug, Clone, Deserialize)]
struct Sentence {
    text: &str,
}

fn sentences(texts: &[&'static str]) -> Items<Sentence<'static>> {
    items(texts.iter().map(|text| Sentence { text }).collect::<Vec<_>>())
}

struct Split;

#[bolt(emits(Word { word: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        for word in text.split_whitespace() {
            out.emit(Word { word });
        }
    }
}

/// Public, with a private state.
pub struct Count;

#[derive(Default, Serialize, Deserialize)]
struct Tally(u64);

type SameTally = Tally;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut Tally) {
        count.0 += 1;
    }

    fn finish(&mut self, #[key] word: String, #[state] count: &SameTally, out: &mut Out<Self>) {
        out.emit(Total { word: &word, count: count.0 });
    }
}

#[test]
fn counts_words() {
    topology! {
        fn counts(log: Log) {
            workers = 1;
            max_pending = 80;
            tuple_timeout = Duration::from_secs(60);

            spout lines = sentences(&["a b", "b"]);
            bolt split = Split, executors = 2;
            bolt count = Count, executors = 2, tasks = 4,;
            bolt log = Record(log.clone());

            count -> log: global;
            lines -> split: shuffle;
            split -> count: fields(word);
        }
    }
    assert_eq!(
        run(counts),
        [
            r#"default Total { word: Text("a"), count: Unsigned(1) }"#,
            r#"default Total { word: Text("b"), count: Unsigned(2) }"#
        ]
    );
}

#[test]
fn a_tuple_borrows_from_what_it_is_deserialized_from() {
    let sentence: Sentence<'_> = serde_json::from_str(r#"{"text": "hello"}"#).unwrap();
    assert_eq!(sentence.text, "hello");
    assert_eq!(Sentence::schema().to_string(), "Sentence { text: String }");
    assert_eq!(format!("{:?}", Word { word: "a" }.clone()), r#"Word { word: "a" }"#);
}

struct Filter<T, F>(F, PhantomData<T>);

impl<T: Tuple, F: Fn(&T::At<'_>) -> bool> Filter<T, F> {
    fn new(keep: F) -> Self {
        Self(keep, PhantomData)
    }
}

#[bolt(emits(T, dropped = T))]
impl<T: Tuple, F: Fn(&T::At<'_>) -> bool> Filter<T, F> {
    fn execute(&mut self, #[whole] tuple: T::At<'_>, out: &mut Out<Self>) {
        if (self.0)(&tuple) {
            out.emit(tuple);
        } else {
            out.emit_to(Self::DROPPED, tuple);
        }
    }
}

struct Pass<T>(PhantomData<T>);

#[bolt(emits(T))]
impl<T: Tuple> Pass<T> {
    fn execute(&mut self, #[whole] tuple: <T as Tuple>::At<'_>, out: &mut Out<Self>) {
        out.emit(tuple);
    }
}

struct Texts(Log);

#[bolt]
impl Texts {
    fn execute(&mut self, #[whole] sentence: Sentence, text: &String) {
        self.0.push(format!("{} {text}", sentence.text));
    }
}

#[test]
fn whole_tuples_pass_through_generic_bolts() {
    topology! {
        fn filters(log: Log) {
            spout lines = sentences(&["keep", "no"]);
            bolt filter = Filter::<Sentence<'static>, _>::new(|sentence| sentence.text.len() > 2);
            bolt pass = Pass(PhantomData);
            bolt texts = Texts(log.clone());
            bolt log = Record(log.clone());

            pass -> texts: shuffle;
            filter -> pass: none;
            lines -> filter: local_or_shuffle;
            filter.dropped -> log: all;
        }
    }
    assert_eq!(run(filters), [r#"dropped Sentence { text: Text("no") }"#, "keep keep"]);
}

#[test]
fn a_topology_can_be_generic() {
    topology! {
        fn relay<T>(tuples: Vec<T>, log: Log) where T: Tuple + Clone + Send + Sync + 'static {
            spout source = items(tuples.clone());
            bolt pass = Pass(PhantomData);
            bolt log = Record(log.clone());

            source -> pass: shuffle;
            pass -> log: shuffle;
        }
    }
    assert_eq!(run(|log| relay(vec![Word { word: "a" }], log)), [r#"default Word { word: Text("a") }"#]);
}

struct Rank<K>(PhantomData<K>);

#[bolt(emits(Ranked<K> { key: K, count: u64 }))]
impl<K: Key> Rank<K> {
    fn execute(&mut self, #[key] _key: &K, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, mut states: States<'_, K, u64>, out: &mut Out<Self>) {
        for (key, &mut count) in states.iter_mut() {
            out.emit(Ranked { key, count });
        }
    }
}

#[tuple]
#[derive(Clone)]
struct Click {
    key: f64,
    url: String,
    user: u32,
}

fn clicks() -> Items<Click> {
    items([1, 2, 2].map(|user| Click { key: 0.5, url: "/".into(), user }))
}

#[test]
fn a_rename_hides_a_field_and_settles_a_generic_key() {
    topology! {
        fn ranks(log: Log) {
            spout clicks = clicks();
            bolt by_url = Rank(PhantomData), tasks = 3;
            bolt by_user = Rank(PhantomData), tasks = 3;
            bolt log = Record(log.clone());

            clicks { key: url } -> by_url: fields(key);
            clicks { key: user, who: user } -> by_user: fields(key);
            by_url -> log: shuffle;
            by_user -> log: partial_key(key, count);
        }
    }
    let expected = [
        r#"default Ranked { key: Text("/"), count: Unsigned(3) }"#,
        "default Ranked { key: Unsigned(1), count: Unsigned(1) }",
        "default Ranked { key: Unsigned(2), count: Unsigned(2) }",
    ];
    assert_eq!(run(ranks), expected);
}

struct Join(Log);

#[bolt]
impl Join {
    #[input]
    fn left(&mut self, #[key] _user: u32, #[key] _url: &str, #[state] seen: &mut (u8, u8)) {
        seen.0 += 1;
    }

    #[input]
    fn right(&mut self, #[key] _id: u32, #[key] _page: String, #[state] seen: &mut (u8, u8)) {
        seen.1 += 1;
    }

    #[input]
    fn control(&mut self, input: Held) {
        input.ack();
    }

    fn finish(&mut self, states: &mut States<'_, (u32, String), (u8, u8)>) {
        for (key, seen) in states.iter_mut() {
            self.0.push(format!("{key:?} {seen:?}"));
        }
    }
}

#[test]
fn inputs_share_a_key_by_position() {
    topology! {
        fn joins(log: Log) {
            spout a = clicks();
            spout b = clicks();
            bolt join = Join(log.clone()), tasks = 5, max_held = 10;

            a -> join.control: all;
            a -> join.left: fields(url, user);
            b { id: user, page: url } -> join.right: fields(id, page);
        }
    }
    assert_eq!(run(joins), [r#"(1, "/") (1, 1)"#, r#"(2, "/") (2, 2)"#]);
}

struct Route;

#[bolt(emits(direct picks = Pick { user: u32 }), emits(required odd = Pick))]
impl Route {
    fn execute(&mut self, user: u32, context: &Context, out: &mut Out<Self>) -> Result<(), String> {
        let tasks = context.tasks("picked").ok_or("no such bolt")?;
        out.emit_direct(tasks.start + user as usize, Pick { user });
        if user % 2 == 1 {
            out.emit(Pick { user });
        }
        Ok(())
    }
}

struct Place(Log);

#[bolt]
impl Place {
    fn execute(&mut self, context: &Context, user: u32) {
        self.0.push(format!("{} {} {user}", context.component(), context.index()));
    }
}

#[test]
fn direct_and_custom_groupings_choose_tasks() {
    topology! {
        fn routes(log: Log, offset: Vec<usize>) {
            spout clicks = clicks();
            bolt route = Route;
            bolt picked = Place(log.clone()), tasks = offset.len() + 2;
            bolt one = Place(log.clone()), tasks = 3;
            bolt two = Place(log.clone()), tasks = 3;

            clicks -> route: shuffle;
            route.picks -> picked: direct;
            route.odd -> one: custom(move |pick, tasks| (pick.user as usize + offset[0]) % tasks);
            route.odd -> two: custom(|_, tasks| [0, tasks - 1]);
        }
    }
    assert_eq!(
        run(|log| routes(log, vec![1])),
        ["one 2 1", "picked 1 1", "picked 2 2", "picked 2 2", "two 0 1", "two 2 1"]
    );
}

struct Numbers {
    next: u64,
    log: Log,
}

#[spout(emits(Number { n: u64, at: i64, raw: &[u8], tags: BTreeSet<u8> }), commits)]
impl Numbers {
    fn open(&mut self, context: &Context) -> std::io::Result<()> {
        self.next = context.index() as u64;
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Result<Next, String> {
        if self.next >= 2 {
            return Ok(Next::Done);
        }
        out.emit_with_id(self.next, Number { n: self.next, at: 0, raw: b"x", tags: [7].into() });
        self.next += 2;
        Ok(Next::More)
    }

    fn ack(&mut self, id: u64) {
        self.log.push(format!("ack {id}"));
    }

    fn fail(&mut self, id: u64, why: Failure) {
        self.log.push(format!("fail {id} {}", why.message));
    }

    fn position(&self, id: &u64) -> String {
        format!("number {id}")
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }

    fn close(&mut self) {
        self.log.push("close");
    }
}

struct Even;

#[bolt(tick = Duration::from_secs(3600), stateless)]
impl Even {
    fn execute(&mut self, n: u64, raw: Vec<u8>, tags: &BTreeSet<u8>) -> Result<(), String> {
        if n.is_multiple_of(2) { Ok(()) } else { Err(format!("{raw:?} {tags:?}")) }
    }

    fn tick(&mut self) {}
}

#[test]
fn a_spout_hears_of_its_tuples() {
    topology! {
        fn tracked(log: Log) {
            spout numbers = Numbers { next: 9, log: log.clone() }, tasks = 2, event_time(at) = Duration::ZERO;
            bolt even = Even, tick = Duration::from_secs(60), stateless;

            numbers -> even: fields(tags, raw);
        }
    }
    assert_eq!(run(tracked), ["ack 0", "close", "close", "fail 1 [120] {7}"]);
}

struct Causes(Log);

#[bolt]
impl Causes {
    fn execute(&mut self, component: &str, cause: &str) {
        self.0.push(format!("{component}: {cause}"));
    }
}

#[test]
fn constructors_see_their_task_and_failures_can_be_wired() {
    topology! {
        fn failing(log: Log, number: String) {
            spout numbers = |task| items([Number { n: number.parse::<u64>()? + task.index() as u64, at: 0, raw: b"", tags: [].into() }]), executors = 2;
            bolt even = Even;
            bolt causes = Causes(log.clone());

            numbers -> even: shuffle;
            even.failures -> causes: shuffle;
        }
    }
    assert_eq!(run(|log| failing(log, "4".into())), ["even: [] {}"]);
    let error = failing(Log::default(), "four".into()).run().unwrap_err();
    assert!(error.to_string().contains("invalid digit"), "{error}");
}

struct Shout;

#[bolt(dynamic)]
impl Shout {
    fn execute(&mut self, tuple: &TupleView, out: &mut Out<Self>) -> Result<(), storm_core::FieldError> {
        let word = tuple.get::<String>("word")?.to_uppercase();
        out.emit_json("default", None, &format!(r#"{{"text": "{word}"}}"#)).map(drop)
    }
}

#[test]
fn a_node_gives_a_dynamic_bolt_its_schema() {
    topology! {
        fn shouts(log: Log) {
            spout words = items([Word { word: "a" }]);
            bolt shout = Shout, tasks = 2, reads(#[key] word: &str), emits(Loud { text: &str });
            bolt split = Split;
            bolt log = Record(log.clone());

            words -> shout: fields(word);
            shout -> split: fields(text);
            split -> log: shuffle;
        }
    }
    assert_eq!(run(shouts), [r#"default Word { word: Text("A") }"#]);
}

struct Conditional(Log);

#[bolt(emits(Kept { #[cfg(test)] kept: u8, #[cfg(not(test))] gone: Unknown }))]
impl Conditional {
    #[cfg(not(test))]
    fn execute(&mut self, missing: Unknown) {}

    #[cfg(test)]
    fn execute(&mut self, word: &str, #[cfg(not(test))] missing: u8, out: &mut Out<Self>) {
        self.0.push(word);
        out.emit(Kept { kept: 1 });
    }
}

#[test]
fn cfg_applies_inside_the_macros() {
    topology! {
        fn conditional(log: Log) {
            spout words = items([Word { word: "a" }]);
            #[cfg(not(test))]
            bolt sink = Unknown;
            #[cfg(test)]
            bolt sink = Conditional(log.clone());

            words -> sink: shuffle;
            #[cfg(not(test))]
            sink -> nowhere: shuffle;
        }
    }
    assert_eq!(run(conditional), ["a"]);
}
