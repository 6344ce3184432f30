use parts::Orders;
use storm_core::prelude::*;

struct ByCard;

#[bolt]
impl ByCard {
    #[input]
    fn order(&mut self, #[key] _card: u64) {}

    #[input]
    fn payment(&mut self, #[key] _card: u64) {}
}

topology! {
    fn example() {
        spout orders = Orders;
        bolt join = ByCard;

        orders -> join.order: fields(card);
        orders -> join.payment: fields(user);
    }
}

fn main() {}
