//! The plain calculations that the bolts must equal.

use std::collections::BTreeMap;

use crate::common::{DISORDER, Event, Log, Row, row};

/// The events that are more than the bound behind an earlier one of their partition, sorted.
pub fn late(log: &Log) -> Vec<Event> {
    let mut late = Vec::new();
    for partition in log.iter() {
        for (index, (_, event)) in partition.iter().enumerate() {
            if partition[..index].iter().any(|(_, earlier)| earlier.time - event.time > DISORDER) {
                late.push(event.clone());
            }
        }
    }
    late.sort();
    late
}

/// Each window's values, sorted.
pub fn sliding(events: &[Event], length: i64, slide: i64) -> Vec<Row<Vec<i64>>> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        for end in (event.time + 1..=event.time + length).filter(|end| end % slide == 0) {
            windows.entry((&event.key, end)).or_default().push(event.value);
        }
    }
    sorted(windows.into_iter().map(|((key, end), values)| row(key, end - length, end, values)).collect())
}

pub fn sessions(events: &[Event], gap: i64) -> Vec<Row<Vec<i64>>> {
    let mut events = events.to_vec();
    events.sort();
    let sessions = events.chunk_by(|a, b| a.key == b.key && b.time - a.time < gap).map(|session| {
        let (first, last) = (&session[0], &session[session.len() - 1]);
        row(&first.key, first.time, last.time + gap, session.iter().map(|event| event.value).collect())
    });
    sorted(sessions.collect())
}

pub fn sorted(mut rows: Vec<Row<Vec<i64>>>) -> Vec<Row<Vec<i64>>> {
    rows.iter_mut().for_each(|row| row.4.sort_unstable());
    rows.sort();
    rows
}

pub fn reduce<R>(rows: Vec<Row<Vec<i64>>>, by: impl Fn(&[i64]) -> R) -> Vec<Row<R>> {
    rows.into_iter().map(|(key, start, end, _, values)| row(&key, start, end, by(&values))).collect()
}

pub fn count(values: &[i64]) -> i64 {
    values.len() as i64
}

pub fn sum(values: &[i64]) -> i64 {
    values.iter().sum()
}

/// Results as the input of a further bolt.
pub fn chained(rows: &[Row<i64>]) -> Vec<Event> {
    rows.iter()
        .map(|(key, _, _, time, value)| Event { key: key.clone(), time: *time, value: *value })
        .collect()
}

/// A `WindowRanked` for each of the first `n` of each window.
pub fn top(rows: &[Row<i64>], n: usize) -> Vec<(i64, i64, i64, u64, String, i64)> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|(key, start, _, _, value)| (*start, -value, key.clone()));
    let windows = rows.chunk_by(|a, b| a.1 == b.1).flat_map(|window| window.iter().take(n).cloned().zip(1..));
    windows.map(|((key, start, end, time, value), rank)| (start, end, time, rank, key, value)).collect()
}

/// A `Joined`: key, time, left time, left, right time, right.
pub type Pair = (String, i64, i64, i64, Option<i64>, Option<i64>);

pub fn left_join(left: &[Event], right: &[Event], before: i64, after: i64) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for l in left {
        let count = pairs.len();
        for r in right.iter().filter(|r| r.key == l.key && (-before..=after).contains(&(r.time - l.time))) {
            pairs.push((l.key.clone(), l.time.max(r.time), l.time, l.value, Some(r.time), Some(r.value)));
        }
        if pairs.len() == count {
            pairs.push((l.key.clone(), l.time + after, l.time, l.value, None, None));
        }
    }
    pairs.sort();
    pairs
}
