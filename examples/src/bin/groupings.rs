//! Sends the same words through each of the nine groupings, and prints what every task got.

use storm_core::connectors::Print;
use storm_core::prelude::*;

const TEXT: &str = "the cat and the dog and the bird saw the fox run";

struct Words(std::str::SplitWhitespace<'static>);

#[spout(emits(Word { word: &str }, direct picks = Word))]
impl Words {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Result<Next, &'static str> {
        let Some(word) = self.0.next() else { return Ok(Next::Done) };
        out.emit(Word { word });
        // On a direct stream the sender names the task: here the last for long words, else the first.
        let tasks = task.tasks("direct").ok_or("there is no bolt `direct`")?;
        out.emit_direct(if word.len() > 3 { tasks.end - 1 } else { tasks.start }, Word { word });
        Ok(Next::More)
    }
}

/// Reports the words that its task has received.
struct Inbox(Vec<String>);

#[bolt(emits(Received { grouping: &str, task: usize, words: &str }))]
impl Inbox {
    fn execute(&mut self, word: String) {
        self.0.push(word);
    }

    fn finish(&mut self, task: &Context, out: &mut Out<Self>) {
        out.emit(Received { grouping: task.component(), task: task.index(), words: &self.0.join(" ") });
    }
}

/// Puts the reports in order.
struct Sort(Vec<(String, usize, String)>);

#[bolt(emits(Received))]
impl Sort {
    fn execute(&mut self, grouping: String, task: usize, words: String) {
        self.0.push((grouping, task, words));
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        self.0.sort();
        for (grouping, task, words) in &self.0 {
            out.emit(Received { grouping, task: *task, words });
        }
    }
}

topology! {
    /// Each bolt is named for the grouping that feeds it.
    fn groupings() {
        spout words = Words(TEXT.split_whitespace());
        bolt shuffle = Inbox(Vec::new()), tasks = 3;
        bolt fields = Inbox(Vec::new()), tasks = 3;
        bolt all = Inbox(Vec::new()), tasks = 3;
        bolt global = Inbox(Vec::new()), tasks = 3;
        // With no counts of its own, it runs on the spout's thread.
        bolt none = Inbox(Vec::new());
        bolt direct = Inbox(Vec::new()), tasks = 3;
        bolt local_or_shuffle = Inbox(Vec::new()), tasks = 3;
        bolt partial_key = Inbox(Vec::new()), tasks = 3;
        bolt custom = Inbox(Vec::new()), tasks = 3;
        bolt sort = Sort(Vec::new());
        bolt print = Print::values();

        words -> shuffle: shuffle;
        words -> fields: fields(word);
        words -> all: all;
        words -> global: global;
        words -> none: none;
        words.picks -> direct: direct;
        words -> local_or_shuffle: local_or_shuffle;
        words -> partial_key: partial_key(word);
        words -> custom: custom(|tuple, tasks| by_initial(tuple.word, tasks));

        shuffle -> sort: global;
        fields -> sort: global;
        all -> sort: global;
        global -> sort: global;
        none -> sort: global;
        direct -> sort: global;
        local_or_shuffle -> sort: global;
        partial_key -> sort: global;
        custom -> sort: global;
        sort -> print: global;
    }
}

/// Cuts the alphabet into as many ranges as there are tasks.
fn by_initial(word: &str, tasks: usize) -> usize {
    let letter = word.bytes().next().map_or(0, |byte| byte.clamp(b'a', b'z') - b'a');
    usize::from(letter) * tasks / 26
}

fn main() {
    storm_core::cli::run(groupings());
}
