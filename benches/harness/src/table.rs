//! The results as Markdown, one table for each workload.

use std::fmt::{Error, Write};

use jobs::Workload;

use crate::results::{FEWEST_PAIRS, Ratio, Results, Sample, rounded, unit};

pub fn markdown(results: &Results, baselines: &[String]) -> Result<String, Error> {
    let mut text = String::new();
    for (workload, all) in results.by_workload() {
        let is_latency = workload == Workload::Latency;
        let baselines: Vec<_> =
            all.iter().filter(|series| baselines.iter().any(|name| name == series.engine)).collect();

        let mut heads = vec![unit(workload).to_owned(), "Range".into()];
        heads.extend(is_latency.then(|| "µs at p99".into()));
        heads.push("Rounds".into());
        heads.extend(baselines.iter().map(|series| format!("× {}", series.engine)));
        writeln!(text, "### {workload}\n\n| Engine | {} |", heads.join(" | "))?;
        writeln!(text, "|---|{}", "--:|".repeat(heads.len()))?;

        for series in &all {
            let (low, high) = series.range();
            let mut cells =
                vec![rounded(series.median(Sample::value)), format!("{}–{}", rounded(low), rounded(high))];
            cells.extend(
                is_latency
                    .then(|| rounded(series.median(|sample| sample.figures.p99_us.unwrap_or(f64::NAN)))),
            );
            cells.push(series.samples.len().to_string());
            cells.extend(baselines.iter().map(|baseline| match series.against(baseline) {
                _ if baseline.engine == series.engine => String::new(),
                Ratio::Paired(ratio) => rounded(ratio),
                Ratio::Unpaired(ratio) => rounded(ratio) + "†",
            }));
            writeln!(text, "| {} | {} |", series.engine, cells.join(" | "))?;
        }
        writeln!(text)?;
    }
    writeln!(
        text,
        "Figures are medians. A × column is the median, over rounds, of how many times faster the row was."
    )?;
    if text.contains('†') {
        writeln!(text, "† The ratio of the medians, since the two shared fewer than {FEWEST_PAIRS} rounds.")?;
    }
    Ok(text)
}
