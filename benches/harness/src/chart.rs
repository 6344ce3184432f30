//! The results as an SVG of bars, one panel for each workload.
//!
//! It has no background and only middle tones, so that it reads on a light page and on a dark one.

use std::path::Path;

use anyhow::Result;
use jobs::Workload;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::results::{Results, Sample, rounded, unit};

const INK: RGBColor = RGBColor(0x76, 0x7e, 0x89);
const PEER: RGBColor = RGBColor(0x8b, 0x9c, 0xb3);
const OURS: RGBColor = RGBColor(0xe0, 0x6c, 0x1f);

const PANEL_WIDTH: i32 = 440;
const NAME_WIDTH: i32 = 130;
const BAR_WIDTH: i32 = 245;
const ROW: i32 = 22;

pub fn draw(results: &Results, path: &Path) -> Result<()> {
    let panels = results.by_workload();
    let engines = |pair: &[(Workload, Vec<_>)]| pair.iter().map(|(_, all)| all.len()).max().unwrap_or(0);
    let heights: Vec<_> = panels.chunks(2).map(|pair| (engines(pair) as i32 + 2) * ROW).collect();
    let size = (PANEL_WIDTH as u32 * panels.len().min(2) as u32, heights.iter().sum::<i32>() as u32);
    let canvas = SVGBackend::new(path, size).into_drawing_area();
    let font =
        |style, side| ("sans-serif", 17, style).into_font().color(&INK).pos(Pos::new(side, VPos::Center));

    for (index, (workload, all)) in panels.iter().enumerate() {
        let left = index as i32 % 2 * PANEL_WIDTH;
        let top = heights[..index / 2].iter().sum::<i32>() + ROW / 2;
        let better = if *workload == Workload::Latency { "less" } else { "more" };
        let title = format!("{workload}: {} ({better} is better)", unit(*workload));
        canvas.draw_text(&title, &font(FontStyle::Bold, HPos::Left), (left + 8, top))?;

        let values: Vec<_> = all.iter().map(|series| series.median(Sample::value)).collect();
        let longest = values.iter().copied().fold(0.0, f64::max);
        for (row, (series, value)) in (1..).zip(all.iter().zip(values)) {
            let (x, y) = (left + NAME_WIDTH, top + row * ROW + 4);
            let end = x + (value / longest * f64::from(BAR_WIDTH)).ceil() as i32;
            let colour = if series.engine.starts_with("ours") { OURS } else { PEER };
            canvas.draw_text(series.engine, &font(FontStyle::Normal, HPos::Right), (x - 8, y))?;
            canvas.draw(&Rectangle::new([(x, y - 8), (end, y + 8)], colour.filled()))?;
            canvas.draw_text(&rounded(value), &font(FontStyle::Normal, HPos::Left), (end + 6, y))?;
        }
    }
    Ok(canvas.present()?)
}
