//! Ad events: parse a million JSON events, keep the views, look up each ad's campaign, and count
//! per campaign and 10-second window of event time.
//!
//! The answer is one [`Tally::window`] for each campaign and window that had a view.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;

use crate::{Lines, Map, Tally, mix};

pub(crate) const EVENTS: usize = 1_000_000;
const ADS: u64 = 1_000;
const ADS_PER_CAMPAIGN: u64 = 10;

/// The length of a window, in milliseconds.
pub const WINDOW_MS: u64 = 10_000;

/// The events, one a line in order of time, and the table to look them up in.
#[derive(Clone, Copy)]
pub struct Input {
    /// The JSON text.
    pub events: Lines,
    /// The campaign of each ad.
    pub campaigns: &'static Map<String, u64>,
}

/// One parsed line.
#[derive(Deserialize)]
pub struct Event<'a> {
    /// Who saw the ad.
    pub user_id: &'a str,
    /// Where it was shown.
    pub page_id: &'a str,
    /// Which ad it was.
    pub ad_id: &'a str,
    /// Its format.
    pub ad_type: &'a str,
    /// `view`, `click` or `purchase`.
    pub event_type: &'a str,
    /// Milliseconds since 1970.
    pub event_time: u64,
    /// The user's address.
    pub ip_address: &'a str,
}

impl Input {
    /// The user logic before the exchange: the `(campaign, event time)` of a line that is a view.
    #[inline]
    pub fn view(self, line: &str) -> Option<(u64, u64)> {
        let event: Event = serde_json::from_str(line).expect("generated events are well formed");
        (event.event_type == "view").then(|| (self.campaigns[event.ad_id], event.event_time))
    }

    /// As [`Input::view`], giving the key to count by: `(campaign, window)`.
    #[inline]
    pub fn key(self, line: &str) -> Option<(u64, u64)> {
        let (campaign, time) = self.view(line)?;
        Some((campaign, time / WINDOW_MS))
    }
}

pub(crate) fn load(events: usize) -> Result<Input> {
    let campaigns = (0..ADS).map(|ad| (uuid(ad), ad / ADS_PER_CAMPAIGN));
    Ok(Input {
        events: Lines::load(&format!("ads-{events}.jsonl"), || generate(events))?,
        campaigns: Box::leak(Box::new(campaigns.collect())),
    })
}

fn uuid(seed: u64) -> String {
    let mut id = format!("{:016x}{:016x}", mix(!seed), mix(mix(!seed)));
    for at in [8, 13, 18, 23] {
        id.insert(at, '-');
    }
    id
}

fn generate(events: usize) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let mut text = String::new();
    for time in (1_700_000_000_000_u64..).take(events) {
        let (user, page) = (uuid(rng.random()), uuid(rng.random()));
        let ad = uuid(rng.random_range(0..ADS));
        let mut pick = |names: &[&'static str]| *names.choose(&mut rng).expect("there are names");
        let format = pick(&["banner", "modal", "sponsored-search", "mail", "mobile"]);
        let kind = pick(&["view", "click", "purchase"]);
        let host: u8 = rng.random();
        writeln!(
            text,
            r#"{{"user_id":"{user}","page_id":"{page}","ad_id":"{ad}","ad_type":"{format}","event_type":"{kind}","event_time":{time},"ip_address":"192.0.2.{host}"}}"#
        )
        .expect("writing to a string cannot fail");
    }
    text
}

pub(crate) fn reference(input: Input, tally: &mut Tally) -> usize {
    let mut counts = HashMap::<_, u64>::new();
    for key in input.events.lines.iter().filter_map(|line| input.key(line)) {
        *counts.entry(key).or_default() += 1;
    }
    for ((campaign, window), count) in counts {
        tally.window(campaign, window, count);
    }
    input.events.lines.len()
}
