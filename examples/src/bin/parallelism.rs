//! Storm's well-known picture of executors and tasks: prints which thread runs which task.

use storm_core::connectors::{Item, Iter};
use storm_core::prelude::*;

/// A task is built, and all its handlers run, on the thread of its executor.
fn announce(task: &Context) {
    let thread = std::thread::current();
    println!("thread {} runs task {} of {}", thread.name().unwrap_or("?"), task.task_id(), task.component());
}

struct Pass;

#[bolt(emits(Item<u64>))]
impl Pass {
    fn prepare(&mut self, task: &Context) {
        announce(task);
    }

    fn execute(&mut self, value: u64, out: &mut Out<Self>) {
        out.emit(Item { value });
    }
}

topology! {
    /// Ten executors run twelve tasks.
    fn parallelism() {
        spout blue = |task| {
            announce(task);
            Iter::values((0..1200u64).skip(task.index()).step_by(task.count()))
        }, executors = 2;
        bolt green = Pass, executors = 2, tasks = 4;
        bolt yellow = Pass, executors = 6;

        blue -> green: shuffle;
        green -> yellow: shuffle;
    }
}

fn main() {
    println!("\n{}", storm_core::cli::run(parallelism()));
}
