//! Session windows. A key's sessions never overlap, and each is at least the gap long.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::shape::Span;
use super::timeline::Timeline;
use super::{Aggregate, Shape};
use crate::Value;

/// Windows that last from a key's tuple until it has had none for some time.
#[derive(Debug, Clone, Copy)]
pub struct Sessions {
    pub(super) gap: i64,
}

/// One key's sessions.
#[derive(Serialize, Deserialize)]
pub struct OpenSessions<P>(Timeline<i64, Span<P>>);

impl<P> Default for OpenSessions<P> {
    fn default() -> Self {
        Self(Timeline::default())
    }
}

impl fmt::Display for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sessions with a gap of {}", self.gap)
    }
}

impl Shape for Sessions {
    type Open<P: Value> = OpenSessions<P>;

    #[inline(always)]
    fn add<V, A: Aggregate<V>>(
        &self,
        open: &mut Self::Open<A::Partial>,
        with: &A,
        time: i64,
        value: &V,
    ) -> bool {
        let (sessions, end) = (&mut open.0, time + self.gap);
        let next = if sessions.ends_by(time) { None } else { take_first(sessions, time + 1..end) };
        let extend = |session: &mut Span<A::Partial>| {
            session.end = session.end.max(end);
            if let Some(next) = &next {
                with.merge(&mut session.partial, &next.partial);
                session.end = next.end;
            }
        };
        if let Some(session) = sessions.floor(time).filter(|session| time < session.end) {
            with.add(&mut session.partial, value);
            extend(session);
            return false;
        }
        let mut session = Span { end, partial: with.first(value) };
        extend(&mut session);
        sessions.insert(time, session);
        true
    }

    fn due<P: Value>(&self, open: &Self::Open<P>) -> Option<i64> {
        open.0.first().map(|(_, session)| session.end)
    }

    fn close<V, A: Aggregate<V>>(
        &self,
        open: &mut Self::Open<A::Partial>,
        _: &A,
        now: i64,
    ) -> Option<(Range<i64>, A::Partial)> {
        let (start, session) = open.0.pop_if(|_, session| session.end <= now)?;
        Some((start..session.end, session.partial))
    }
}

#[inline(never)]
fn take_first<S>(sessions: &mut Timeline<i64, S>, starts: Range<i64>) -> Option<S> {
    let (start, _) = sessions.range(starts.start..=starts.end).next()?;
    starts.contains(&start).then(|| sessions.remove(start))?
}
