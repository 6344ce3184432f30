use std::time::Duration;

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::Join;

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
        bolt join = Join::within(Duration::ZERO);

        payments { key: card, value: shop } -> join.left: fields(key);
        payments { key: card, value: shop } -> join.right: fields(user);
    }
}

fn main() {}
