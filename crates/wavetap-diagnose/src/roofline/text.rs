//! A roofline in characters.

use std::fmt::Write;

use super::{Roofline, title};
use crate::figures::number;

const COLUMNS: usize = 72;
const ROWS: usize = 16;
const MARGIN: usize = 10;

fn cell(share: f64, cells: usize) -> Option<usize> {
    let cell = (share * (cells - 1) as f64).round();
    (0.0..cells as f64).contains(&cell).then_some(cell as usize)
}

impl Roofline {
    /// What stands for the point at this position in a chart that marks `marked` of them.
    pub fn mark(position: usize, marked: usize) -> char {
        char::from_digit(position as u32 + 1, 36).filter(|_| position < marked).unwrap_or('·')
    }

    pub fn chart(&self, marked: usize) -> String {
        let (across, up) = self.axes();
        let mut grid = [[' '; COLUMNS]; ROWS];
        let mut draw = |intensity: f64, rate: f64, mark: char| {
            let place = cell(across.share(intensity), COLUMNS).zip(cell(up.share(rate), ROWS));
            place.into_iter().for_each(|(column, row)| grid[row][column] = mark);
        };
        let highest = self.peaks.last().map_or(f64::INFINITY, |(_, peak)| *peak);
        for column in 0..COLUMNS {
            let intensity = across.value(column as f64 / (COLUMNS - 1) as f64);
            let fed = self.bandwidth().map_or(f64::INFINITY, |bandwidth| bandwidth * intensity);
            for (_, peak) in self.peaks.iter().filter(|(_, peak)| *peak <= fed) {
                draw(intensity, *peak, '─');
            }
            if fed < highest {
                draw(intensity, fed, '╱');
            }
        }
        // The longest kernels are drawn last, over the others.
        for (position, point) in self.points.iter().enumerate().rev() {
            draw(point.intensity, point.work.rate, Self::mark(position, marked));
        }

        let mut text = format!("{:>MARGIN$}\n", "GFLOP/s");
        for (row, cells) in grid.iter().enumerate().rev() {
            let tick = up.ticks(8).find(|(value, _)| cell(up.share(*value), ROWS) == Some(row));
            let (label, axis) = tick.map_or((String::new(), '│'), |(_, label)| (label, '┤'));
            let line = format!("{label:>MARGIN$} {axis}{}", String::from_iter(cells));
            let _ = writeln!(text, "{}", line.trim_end());
        }
        let (mut axis, mut labels) = (['─'; COLUMNS], String::new());
        for (value, label) in across.ticks(8) {
            let column = cell(across.share(value), COLUMNS).unwrap_or(0);
            axis[column] = '┬';
            let width =
                (MARGIN + 2 + column + label.len().div_ceil(2)).saturating_sub(labels.len());
            let _ = write!(labels, "{label:>width$}");
        }
        let _ = writeln!(text, "{:MARGIN$} └{}\n{labels} FLOP/byte", "", String::from_iter(axis));
        text + &self.legend()
    }

    fn legend(&self) -> String {
        let slope =
            self.bandwidth().map(|roof| format!("╱ {} {} GB/s", title(self.level), number(roof)));
        let peaks: Vec<_> = self.merged_peaks().into_iter().map(|(_, _, names)| names).collect();
        let peaks = (!peaks.is_empty()).then(|| format!("─ {} GFLOP/s", peaks.join(", ")));
        let roofs: Vec<_> = slope.into_iter().chain(peaks).collect();
        match roofs.is_empty() {
            true => "The device's roofs are unknown.\n".into(),
            false => format!("Roofs: {}\n", roofs.join("   ")),
        }
    }
}
