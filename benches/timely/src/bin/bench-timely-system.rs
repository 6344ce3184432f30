//! The timely jobs on the system's allocator.

fn main() -> anyhow::Result<()> {
    bench_timely::main()
}
