//! Every figure that was measured, and the medians and ratios that follow from them.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use jobs::{Figures, Workload};
use serde::{Deserialize, Serialize};

use crate::engines::ENGINES;

/// With fewer shared rounds than this, one slow minute would decide a paired ratio.
pub const FEWEST_PAIRS: usize = 3;

/// The content of `results.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub samples: Vec<Sample>,
    pub failures: Vec<String>,
}

/// One checked run.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub workload: Workload,
    pub engine: String,
    pub round: u32,
    /// The nanoseconds that a cache line took between the cores, just before and just after.
    pub hop_ns: [u32; 2],
    #[serde(flatten)]
    pub figures: Figures,
}

/// One engine's samples on one workload. Never empty.
pub struct Series<'a> {
    pub engine: &'static str,
    pub samples: Vec<&'a Sample>,
}

/// How many times faster one engine was than another.
#[derive(Debug, PartialEq)]
pub enum Ratio {
    /// The median over the rounds that they shared.
    Paired(f64),
    /// The ratio of their medians.
    Unpaired(f64),
}

/// The unit of [`Sample::value`].
pub fn unit(workload: Workload) -> &'static str {
    match workload {
        Workload::WordCount => "M words/s",
        Workload::Pipeline | Workload::KeyedSum => "M pairs/s",
        Workload::AdEvents => "M events/s",
        Workload::Latency => "µs at p50",
    }
}

/// A figure to three significant digits, or as a whole number.
pub fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

impl Sample {
    /// The headline figure: the median latency, or else millions of tuples a second.
    pub fn value(&self) -> f64 {
        let Figures { tuples, seconds, p50_us, .. } = self.figures;
        p50_us.unwrap_or(tuples as f64 / seconds / 1e6)
    }

    /// The headline figure turned so that more is better.
    fn speed(&self) -> f64 {
        self.figures.p50_us.map_or(self.value(), f64::recip)
    }
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }

    /// Each workload that was run, with the engines that ran it.
    pub fn by_workload(&self) -> Vec<(Workload, Vec<Series<'_>>)> {
        let all = Workload::value_variants().iter().map(|&workload| {
            let series = ENGINES.iter().filter_map(|engine| self.series(workload, engine.name));
            (workload, series.collect::<Vec<_>>())
        });
        all.filter(|(_, series)| !series.is_empty()).collect()
    }

    fn series(&self, workload: Workload, engine: &'static str) -> Option<Series<'_>> {
        let belongs = |sample: &&Sample| sample.workload == workload && sample.engine == engine;
        let samples: Vec<_> = self.samples.iter().filter(belongs).collect();
        (!samples.is_empty()).then_some(Series { engine, samples })
    }
}

impl Series<'_> {
    pub fn median(&self, figure: impl Fn(&Sample) -> f64) -> f64 {
        median(self.samples.iter().map(|sample| figure(sample)).collect())
    }

    /// The lowest and highest headline figure.
    pub fn range(&self) -> (f64, f64) {
        let values = self.samples.iter().map(|sample| sample.value());
        values.fold((f64::MAX, 0.0), |(low, high), value| (low.min(value), high.max(value)))
    }

    pub fn against(&self, baseline: &Self) -> Ratio {
        let ratios = self.samples.iter().filter_map(|sample| {
            let other = baseline.samples.iter().find(|other| other.round == sample.round)?;
            Some(sample.speed() / other.speed())
        });
        match ratios.collect::<Vec<_>>() {
            ratios if ratios.len() >= FEWEST_PAIRS => Ratio::Paired(median(ratios)),
            _ => Ratio::Unpaired(self.median(Sample::speed) / baseline.median(Sample::speed)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ratio of two engines, each given as its `(round, seconds, p50)`.
    fn ratio(engine: &[(u32, f64, Option<f64>)], baseline: &[(u32, f64, Option<f64>)]) -> Ratio {
        let samples = [engine, baseline].map(|runs| {
            Vec::from_iter(runs.iter().map(|&(round, seconds, p50_us)| Sample {
                workload: Workload::Pipeline,
                engine: String::new(),
                round,
                hop_ns: [0; 2],
                figures: Figures { tuples: 1_000_000, seconds, p50_us, p99_us: None },
            }))
        });
        let [engine, baseline] =
            samples.each_ref().map(|samples| Series { engine: "", samples: samples.iter().collect() });
        engine.against(&baseline)
    }

    #[test]
    fn a_ratio_compares_within_each_round() {
        let engine = [(1, 1.0, None), (2, 4.0, None), (4, 8.0, None)];
        let baseline = [(1, 2.0, None), (2, 2.0, None), (3, 1.0, None), (4, 16.0, None)];
        assert_eq!(ratio(&engine, &baseline), Ratio::Paired(2.0));
    }

    #[test]
    fn few_shared_rounds_give_the_ratio_of_medians() {
        let engine = [(1, 1.0, None), (2, 1.0, None), (3, 8.0, None)];
        assert_eq!(ratio(&engine, &[(3, 4.0, None)]), Ratio::Unpaired(4.0));
    }

    #[test]
    fn lower_latency_is_faster() {
        assert_eq!(ratio(&[(1, 1.0, Some(8.0))], &[(1, 1.0, Some(32.0))]), Ratio::Unpaired(4.0));
    }
}
