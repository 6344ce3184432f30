//! What several test programs share.

// Without the feature `cli`, only the doctests below use it.
use storm_core as _;

/// How many cases a fuzz test tries: `usual` times the variable `FUZZ_SCALE`.
///
/// # Panics
/// That variable is not a number.
pub fn fuzz_cases(usual: u64) -> u64 {
    usual * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().expect("FUZZ_SCALE is a number"))
}

/// The manual's examples, as doctests.
#[cfg(doctest)]
mod docs {
    #[cfg(feature = "cli")]
    #[doc = include_str!("../../docs/operating.md")]
    struct Operating;
    #[cfg(feature = "drpc")]
    #[doc = include_str!("../../docs/drpc.md")]
    struct Drpc;
    #[cfg(feature = "multilang")]
    #[doc = include_str!("../../docs/multilang.md")]
    struct Multilang;
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/dsl.md")]
    struct Dsl;
    #[doc = include_str!("../../docs/state.md")]
    struct State;
    #[cfg(feature = "tokio")]
    #[doc = include_str!("../../docs/async.md")]
    struct Async;
    #[cfg(feature = "kafka")]
    #[doc = include_str!("../../docs/kafka.md")]
    struct Kafka;
    #[cfg(feature = "redis")]
    #[doc = include_str!("../../docs/redis.md")]
    struct Redis;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/time.md")]
    struct Time;
    #[doc = include_str!("../../docs/guarantees.md")]
    struct Guarantees;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../docs/connectors.md")]
    struct Connectors;
    #[cfg(feature = "nimbus")]
    #[doc = include_str!("../../docs/clusters.md")]
    struct Clusters;
}
