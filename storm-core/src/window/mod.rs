//! Windows, joins, rankings and combiners. They use only the public API, as your bolts would.
//!
//! Each reads fields called `key`, `time` and `value`, or some of them, and takes their types from
//! its edge. Rename yours on the way: `clicks { key: url, time: ts } -> counts: fields(key);`.
//!
//! No result has an event time before the watermark that its bolt last passed on, so results can
//! feed further windows and joins. A tuple that comes too late goes to a stream of [`Late`], and
//! stops the run if nothing subscribes to that.

mod aggregate;
mod bolts;
mod builder;
mod combine;
mod join;
mod sessions;
mod shape;
mod sliding;
mod time;
mod timeline;
mod top;

pub use aggregate::{Aggregate, Collect, Count, Fold, Max, Mean, Min, Number, Sum};
pub use bolts::{
    ClockCount, ClockWindow, CountWindow, CountWindowCount, Counted, EventCount, EventWindow, Windowed,
};
pub use builder::{ByClock, ByCount, ByEventTime, Window};
pub use combine::{Combine, CombineCount, CountCombiner, Merger, Partial, WindowCombiner, WindowPartial};
pub use join::{Inner, Join, JoinKind, Joined, Left};
pub use sessions::Sessions;
pub use shape::Shape;
pub use sliding::Sliding;
pub use time::{Late, Timestamp};
pub use top::{Ranked, TopN, WindowRanked, WindowTopN};
