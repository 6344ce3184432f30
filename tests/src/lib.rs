//! What several test programs share.

/// How many cases a fuzz test tries: `usual` times the variable `FUZZ_SCALE`.
///
/// # Panics
/// That variable is not a number.
pub fn fuzz_cases(usual: u64) -> u64 {
    usual * std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().expect("FUZZ_SCALE is a number"))
}
