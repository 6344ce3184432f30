//! What watching costs: word count's throughput with and without the UI being polled.
//!
//! One job runs throughout, and short slices with and without a watcher alternate, so both meet the
//! same machine. A watched slice starts the server and does all that it does in a second: the
//! reading for its history, an open page's request, and a Prometheus scrape. Slices are shorter
//! than a second, so this overstates the cost. The browser's own drawing is not included.

use std::sync::Arc;
use std::time::{Duration, Instant};

use storm_core::Handle;
use storm_core::prelude::*;
use storm_core::ui::Ui;

const SLICE: Duration = Duration::from_millis(200);
const PAIRS: usize = 90;

struct Sentences(Arc<[String]>, usize);

#[spout(emits(Sentence { text: &str }))]
impl Sentences {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        self.1 = (self.1 + 1) % self.0.len();
        out.emit(Sentence { text: &self.0[self.1] });
        Next::More
    }
}

struct Split;

#[bolt(emits(Word { word: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        text.split_ascii_whitespace().for_each(|word| out.emit(Word { word }));
    }
}

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut u64) {
        *count += 1;
    }
}

topology! {
    fn word_count(text: Arc<[String]>) {
        spout sentences = |task| Sentences(Arc::clone(&text), task.index() * 1000), executors = 2;
        bolt split = Split;
        bolt count = Count, executors = 2, tasks = 8;

        sentences -> split: none;
        split -> count: fields(word);
    }
}

/// Words a second, over one slice.
fn slice(run: &Handle, watched: bool) -> f64 {
    let (start, before) = (Instant::now(), run.summary()["count"].executed);
    let serving = watched.then(|| {
        let ui = Ui::bind(([127, 0, 0, 1], 0), None).unwrap();
        let (address, serving) = (ui.address(), ui.serve(run).unwrap());
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        for path in ["api/live?component=2&after=0", "metrics"] {
            agent.get(format!("http://{address}/{path}")).call().unwrap().body_mut().read_to_vec().unwrap();
        }
        serving
    });
    std::thread::sleep(SLICE.saturating_sub(start.elapsed()));
    drop(serving);
    (run.summary()["count"].executed - before) as f64 / start.elapsed().as_secs_f64()
}

fn main() {
    let word =
        |n: u64| format!("w{}", (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % (1 + n * 7919 % 30_000));
    let text = (0..20_000).map(|line| (0..10).map(|at| word(line * 10 + at)).collect::<Vec<_>>().join(" "));
    let running = word_count(text.collect()).start().unwrap();
    std::thread::sleep(5 * SLICE);

    let pair = |index: usize| {
        let mut rates = [0.0; 2];
        for watched in [index % 2, 1 - index % 2] {
            rates[watched] = slice(running.handle(), watched == 1);
        }
        rates
    };
    let pairs: Vec<_> = (0..PAIRS).map(pair).collect();
    let quartiles = |of: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<_> = pairs.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| values[quarter * PAIRS / 4])
    };
    println!("unwatched {:.1} million words/s", quartiles(|rates| rates[0])[1] / 1e6);
    println!("watched   {:.1} million words/s", quartiles(|rates| rates[1])[1] / 1e6);
    let [low, median, high] = quartiles(|rates| 100.0 * (1.0 - rates[1] / rates[0]));
    println!("cost      {median:.1}%, the median of {PAIRS} pairs; quartiles {low:.1}% and {high:.1}%");
    running.stop().unwrap();
}
