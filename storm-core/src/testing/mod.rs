//! Deterministic tests of one bolt ([`BoltTest`]) or a whole topology ([`TestRun`]).
//!
//! Both drive the executors that production runs, on the test's own thread. A seed decides the
//! order of their steps, and their clock moves only when the test moves it, so a test never sleeps
//! and shares nothing with the tests beside it. A mistake in the test itself, such as a name that
//! no component has, panics. `docs/testing.md` is the guide.

mod bolt;
mod doubles;
mod pacing;
mod run;

pub use bolt::BoltTest;
pub use run::TestRun;

pub use crate::Injection;
