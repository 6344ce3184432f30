//! The live page in a real browser.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use storm_core::connectors::Collector;
use storm_core::metrics::{Counter, Status};
use storm_core::prelude::*;

use crate::chromium::Chromium;
use crate::jobs::{HOSTILE, SLOW, chain, fifty, hostile};
use crate::server::Served;

const CUSTOMERS: u64 = 101;

struct Orders(u64);

#[spout(emits(Order { customer: u64, cents: u64 }))]
impl Orders {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_with_id((), Order { customer: self.0 % CUSTOMERS, cents: self.0 });
        self.0 += 1;
        Next::More
    }
}

/// The planted slow bolt. It keeps one total in `#[state]` and one in the instance itself.
struct Bill {
    orders: u64,
    billed: Counter,
}

impl Bill {
    fn new(built: &AtomicUsize, task: &Context) -> Self {
        built.fetch_add(1, SeqCst);
        Self { orders: 0, billed: task.counter("cents billed") }
    }
}

#[bolt(emits(Invoice { customer: u64, cents: u64 }))]
impl Bill {
    fn execute(&mut self, #[key] _customer: u64, cents: u64, #[state] total: &mut u64) {
        std::thread::sleep(Duration::from_millis(2));
        *total += cents;
        self.orders += 1;
        self.billed.add(cents);
    }

    fn tick(&mut self, #[key] customer: u64, #[state] total: &mut u64, out: &mut Out<Self>) {
        out.emit(Invoice { customer, cents: *total });
    }

    fn finish(&mut self, #[key] customer: u64, #[state] total: &mut u64, out: &mut Out<Self>) {
        out.emit(Invoice { customer, cents: *total });
    }

    fn cleanup(&mut self, task: &Context) {
        task.counter("orders seen").add(self.orders);
    }
}

topology! {
    fn billing(built: Arc<AtomicUsize>, invoices: Collector<(u64, u64)>) {
        spout orders = Orders(0);
        bolt bill = |task| Bill::new(&built, task), tasks = 4;
        bolt ledger = invoices.sink();

        orders -> bill: fields(customer);
        bill -> ledger: global;
    }
}

fn open(served: &Served) -> Chromium {
    let mut browser = Chromium::start();
    browser.open(&format!("http://{}/", served.address));
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn a_slow_bolt_is_marked_and_rebalanced_and_totals_stay_exact() {
    let (built, invoices) = (Arc::new(AtomicUsize::new(0)), Collector::new());
    let served = Served::new(billing(Arc::clone(&built), invoices.clone()), None);
    let (handle, mut browser) = (served.running.handle().clone(), open(&served));
    browser.shows("#bottleneck", "bill is the bottleneck. Its only executor is busy");
    browser.shows(".node.slow", "bottleneck");
    browser.shows(".node.slow .name", "bill");
    browser.shows(".edge .grouping", "fields(customer)");
    browser.shows(".edge .schema", "customer: u64");
    browser
        .until(r"/^[1-9].*\/s$/.test($('.edge .rate').textContent) && $('#plots .curve').points.length > 0");
    browser.screenshot("billing");

    browser.shows("#chosen", "bill");
    browser.enter("#executors", "5");
    browser.click("#rebalance button");
    browser.shows("#answer", "fewer tasks (4) than executors (5)");
    browser.enter("#executors", "4");
    browser.click("#rebalance button");
    browser.shows("#graph", "4 executors, 4 tasks");
    let before = handle.metrics();
    crate::jobs::eventually(|| {
        let tasks = &handle.metrics().since(&before).components[1].tasks;
        tasks.values().all(|task| task.executed > 0).then_some(())
    });

    browser.click("#deactivate");
    browser.shows("#status", "inactive");
    browser.click("#activate");
    browser.shows("#deactivate", "");
    browser.click("#stop");
    browser.click("#really-stop");
    let orders = served.running.wait().unwrap()["orders"].emitted;

    let mut expected = BTreeMap::new();
    (0..orders).for_each(|order| *expected.entry(order % CUSTOMERS).or_insert(0) += order);
    assert_eq!(invoices.take().into_iter().collect::<BTreeMap<_, _>>(), expected);
    let metrics = handle.metrics();
    assert_eq!((metrics["orders"].acked, metrics["bill"].counters["orders seen"]), (orders, orders));
    assert_eq!(built.load(SeqCst), 4);
    browser.shows("#status", "finished");
    let cell = |row, heading| {
        let column =
            format!("[...$('#components tr').cells].findIndex((cell) => cell.textContent == '{heading}')");
        format!("Number($('#components').rows[{row}].cells[{column}].textContent.replaceAll(',', ''))")
    };
    for cell in [cell(1, "Emitted"), cell(1, "Acked"), cell(2, "Executed")] {
        assert_eq!(browser.value(&cell), orders);
    }
    drop(served.serving);
    browser.shows("#notice", "the run has ended");

    let ours = format!("http://{}/", served.address);
    for event in &browser.events {
        assert_ne!(event["method"], "Runtime.exceptionThrown", "{event}");
        let url = event["params"]["request"]["url"].as_str();
        assert!(url.is_none_or(|url| url.starts_with(&ours) || url == "data:,"), "{url:?}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn fifty_components_stay_legible() {
    let served = Served::new(fifty(u64::MAX).max_pending(32), None);
    let mut browser = open(&served);
    browser.until("document.querySelectorAll('.node, #components tbody tr').length == 100");
    browser.shows("#chosen", SLOW);
    browser.screenshot("fifty");
    let fits = "[...document.querySelectorAll('#graph g text')].every((text) => {
        const [line, box] = [text, text.parentNode.querySelector('rect')].map((part) => part.getBoundingClientRect());
        return line.height >= 9 && line.left >= box.left && line.right <= box.right;
    }) && document.body.scrollWidth <= innerWidth";
    assert_eq!(browser.value(fits), true);
    browser.click(".node:last-of-type");
    browser.shows("#chosen", "store_users");
    served.running.handle().abort();
}

#[test]
#[ignore = "needs Chromium"]
fn names_and_errors_stay_text_behind_a_token() {
    let (names, errors) = (Served::new(hostile(), Some("sesame")), Served::new(chain(10), None));
    let mut browser = open(&names);
    browser.enter("#token", "wrong");
    browser.click("#sign-in button");
    browser.shows("#notice", "the token is missing or wrong");
    browser.enter("#token", "sesame");
    browser.click("#sign-in button");
    for place in ["#name", "#components", "#chosen"] {
        browser.shows(place, HOSTILE);
    }
    browser.shows(".node .name", "<img src=x");
    assert_eq!(browser.value("$('img') === null"), true);

    browser.open(&format!("http://{}/", errors.address));
    browser.click(".node:last-of-type");
    browser.shows("#errors", HOSTILE);
    browser.shows("#figures", HOSTILE);
    assert_eq!(browser.value("$('img') === null"), true);
    browser.screenshot("errors");
}

#[test]
#[ignore = "needs Chromium"]
fn another_site_can_neither_read_nor_press() {
    let (served, site) = (Served::new(chain(10), None), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/", site.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in site.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Another site");
        }
    });
    let (mut browser, ui) = (Chromium::start(), served.address);
    browser.open(&url);
    assert_eq!(
        browser.value(&format!("fetch('http://{ui}/metrics').then(() => 'read', () => 'refused')")),
        "refused"
    );
    browser.value(&format!(
        "fetch('http://{ui}/api/stop', {{ method: 'POST', mode: 'no-cors' }}).catch(() => 0)"
    ));
    browser.value(&format!(
        "$('p').innerHTML = '<form method=post action=http://{ui}/api/stop></form>'; $('form').submit()"
    ));
    browser.shows("body", "requests from other sites are refused");
    // Requests are handled in order, so a stop would have come before this.
    served.running.handle().rebalance("pass", 2).unwrap();
    served.reaches(Status::Active);
}
