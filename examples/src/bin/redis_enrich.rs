//! A work queue: takes orders from a list, looks up each one's customer, and files it by country.

use serde::Deserialize;
use storm_core::cli;
use storm_core::connectors::redis::{Query, Redis};
use storm_core::prelude::*;

/// Takes {"id": .., "customer": ..} from the list `orders`, finds the customer in the hash `countries`,
/// and adds the id to the set `orders:COUNTRY`. What cannot be read goes to the list `rejected`.
#[derive(clap::Parser)]
struct Args {
    /// The server, as redis://HOST:PORT
    #[arg(long, env = "REDIS_URL", hide_env_values = true)]
    url: String,
    /// Names this copy, so that after a crash it takes back its orders at once
    #[arg(long, default_value = "first")]
    name: String,
}

#[tuple]
#[derive(Deserialize)]
struct Order {
    id: u64,
    customer: String,
}

#[tuple]
struct Located {
    id: u64,
    country: String,
}

fn locate(order: &Order, country: Option<String>) -> Located {
    Located { id: order.id, country: country.unwrap_or_else(|| "unknown".to_owned()) }
}

topology! {
    fn redis_enrich(redis: Redis, name: String) {
        spout orders = redis.list("orders").consumer(name.clone()).json::<Order>();
        bolt country = redis.lookup(
            |order: &Order| Query::hget("countries", &order.customer),
            |order, country| [locate(&order, country)],
        );
        bolt file = redis.store::<Located>(|order, writes| writes.sadd(format!("orders:{}", order.country), order.id));
        bolt rejected = redis.store::<Failed>(|failed, writes| writes.command("RPUSH", ("rejected", &failed.raw)));

        orders -> country: shuffle;
        country -> file: shuffle;
        orders.failures -> rejected: shuffle;
    }
}

fn main() {
    let (args, cli) = cli::parse::<Args>();
    cli.run(redis_enrich(Redis::new(&args.url), args.name));
}
