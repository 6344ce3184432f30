//! Storing and looking up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use storm_core::connectors::redis::{Query, Redis};
use storm_core::connectors::{Channel, Collector, Item, Iter};
use storm_core::prelude::*;

use crate::probe::{assert_has, during, failure};
use crate::support::redis::Database;

type Key = Item<String>;

topology! {
    fn store(redis: Redis, keys: Vec<String>, dead: Collector<Failed>) {
        spout keys = Iter::values(keys.clone());
        bolt store = redis.store::<Key>(|Item { value: key }, writes| {
            writes.set(format!("string:{key}"), key).expire(format!("string:{key}"), Duration::from_secs(600));
            writes.hset(format!("hash:{key}"), "length", key.len()).sadd("set", key).zadd("sorted", key, 1.5)
        });
        bolt dead = dead.sink();

        keys -> store: shuffle;
        store.failures -> dead: shuffle;
    }
}

#[test]
#[ignore = "needs redis-server"]
fn every_type_is_stored_and_a_refused_command_fails_only_its_tuple() {
    let (database, dead) = (Database::start(), Collector::new());
    let odd = "a b\r\nFLUSHALL\r\n";
    let keys: Vec<_> = (0..1000).map(|n| n.to_string()).chain([odd.to_owned()]).collect();
    database.ask::<()>("SET", ("hash:500", "not a hash"));
    let summary = store(database.redis(), keys.clone(), dead.clone()).run().unwrap();

    assert_eq!(database.ask::<String>("GET", format!("string:{odd}")), odd);
    assert!(database.ask::<i64>("TTL", "string:7") > 0);
    assert_eq!(database.ask::<u64>("HGET", ("hash:501", "length")), 3);
    assert_eq!(database.ask::<BTreeSet<String>>("SMEMBERS", "set"), keys.into_iter().collect());
    assert_eq!(database.ask::<String>("ZSCORE", ("sorted", odd)), "1.5");
    let [failed] = &dead.take()[..] else { panic!("one tuple was to fail") };
    assert_eq!((&*failed.tuple, summary["store"].acked), (r#"{"value":"500"}"#, 1000));
    assert_has(&failed.cause, &[&database.server.address(), "WRONGTYPE"]);
}

fn look_up<R: redis::FromRedisValue + std::fmt::Debug + 'static>(
    database: &Database,
    keys: &[&str],
    ask: fn(&str) -> Query<R>,
) -> Result<Vec<String>, String> {
    topology! {
        fn replies<R: redis::FromRedisValue + std::fmt::Debug + 'static>(
            redis: Redis,
            keys: Vec<String>,
            ask: fn(&str) -> Query<R>,
            replies: Collector<String>,
        ) {
            spout keys = Iter::values(keys.clone()), retry = Retry::times(0);
            bolt find = {
                let ask = ask;
                redis.lookup(move |key: &Key| ask(&key.value), |_, reply| [Item { value: format!("{reply:?}") }])
            };
            bolt replies = replies.sink();

            keys -> find: shuffle;
            find -> replies: shuffle;
        }
    }
    let (found, keys) = (Collector::new(), keys.iter().map(ToString::to_string).collect());
    let run = replies(database.redis().pipeline_depth(3), keys, ask, found.clone()).run();
    run.map(|_| found.take()).map_err(|error| error.to_string())
}

#[test]
#[ignore = "needs redis-server"]
fn every_type_is_looked_up_in_order() {
    let database = Database::start();
    database.ask::<()>("MSET", ("a", 1, "b", 2, "c", "three"));
    database.ask::<()>("HSET", ("hash", "a", 1));
    database.ask::<()>("SADD", ("set", "a"));
    database.ask::<()>("ZADD", ("sorted", 1.5, "a"));

    let found = look_up::<Option<u64>>(&database, &["a", "b", "x"].repeat(100), |key| Query::get(key));
    assert_eq!(found.unwrap(), ["Some(1)", "Some(2)", "None"].repeat(100));
    let found = look_up::<Option<u64>>(&database, &["a", "x"], |key| Query::hget("hash", key));
    assert_eq!(found.unwrap(), ["Some(1)", "None"]);
    let found = look_up::<BTreeMap<String, u64>>(&database, &["hash", "x"], |key| Query::hgetall(key));
    assert_eq!(found.unwrap(), [r#"{"a": 1}"#, "{}"]);
    assert_eq!(
        look_up(&database, &["a", "x"], |key| Query::sismember("set", key)).unwrap(),
        ["true", "false"]
    );
    assert_eq!(
        look_up::<Vec<String>>(&database, &["set"], |key| Query::smembers(key)).unwrap(),
        [r#"["a"]"#]
    );
    assert_eq!(
        look_up(&database, &["a", "x"], |key| Query::zscore("sorted", key)).unwrap(),
        ["Some(1.5)", "None"]
    );
    let error = look_up::<Option<u64>>(&database, &["c"], |key| Query::get(key)).unwrap_err();
    assert_has(&error, &["`find`", "the reply from Redis cannot be read"]);
}

#[test]
#[ignore = "needs redis-server"]
fn inputs_wait_unacked_for_a_server_that_is_away() {
    topology! {
        fn add(redis: Redis, numbers: Once<std::sync::mpsc::Receiver<Item<u64>>>) {
            spout numbers = Channel::new(numbers.take()?), retry = Retry::times(0);
            bolt store = redis.store::<Item<u64>>(|number, writes| writes.sadd("set", number.value));

            numbers -> store: shuffle;
        }
    }
    let (database, (sender, receiver)) = (Database::start(), std::sync::mpsc::channel());
    let run = add(database.redis(), receiver.into()).start().unwrap();
    let handle = run.handle().clone();
    let send = |numbers: std::ops::Range<u64>| numbers.for_each(|value| sender.send(Item { value }).unwrap());
    send(0..10);
    let run = during(run, || handle.summary()["numbers"].acked == 10);
    database.server.run("stop");
    send(10..2000);
    let run = during(run, || handle.summary()["numbers"].pending > 0);
    assert_eq!(handle.summary()["numbers"].acked, 10);
    database.server.run("start");
    drop(sender);
    run.wait().unwrap();
    assert_eq!(database.ask::<u64>("SCARD", "set"), 2000);
}

#[test]
#[ignore = "needs redis-server"]
fn a_wrong_address_or_password_is_named_and_no_password_is_shown() {
    let database = Database::start();
    let address = database.server.address();
    let job = |url: &str| store(Redis::new(url), vec!["a".to_owned()], Collector::new());
    database.ask::<()>("CONFIG", ("SET", "requirepass", "right-secret"));
    job(&format!("redis://:right-secret@{address}")).run().unwrap();

    let wrong = format!("redis://:wrong-secret@{address}");
    let mut errors = vec![failure(job(&wrong)), failure(job(&database.url()))];
    database.server.run("stop");
    errors.push(failure(job(&wrong)));
    for (error, cause) in errors.iter().zip(["WRONGPASS", "NOAUTH", "refused"]) {
        assert_has(error, &["`store`", &address, cause]);
    }
    errors.push(failure(job("redis://:wrong-secret@[")));
    assert_has(&errors[3], &["`store`", "its Redis URL cannot be used"]);
    assert!(!format!("{errors:?} {:?}", Redis::new(&wrong)).contains("secret"));
}
