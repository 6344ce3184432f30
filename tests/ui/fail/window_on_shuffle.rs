use std::time::Duration;

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::Window;

#[tuple]
struct Payment {
    card: u64,
    user: u32,
    shop: String,
    time: i64,
}

topology! {
    fn example() {
        spout payments = Iter::new(Vec::<Payment>::new()), event_time(time) = Duration::ZERO;
        bolt counts = Window::tumbling(Duration::from_secs(1)).count();

        payments { key: card } -> counts: shuffle;
    }
}

fn main() {}
