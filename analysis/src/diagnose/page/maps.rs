//! The rack map and the rank × iteration heat map.

use std::collections::BTreeMap;
use std::ops::Range;

use foresight_reports::Figure;
use foresight_reports::charts::{HeatCell, HeatGrid, HeatMap, Tile, tile_map};

use crate::diagnose::Diagnosis;
use crate::diagnose::topology::Level;
use crate::diagnose::verdict::counted;

/// The colours span at least this ratio, so that a healthy job's noise stays pale.
const LEAST_TOP_RATIO: f64 = 1.25;
/// The rack map has at most so many racks, and so many cells in all.
const MAX_TILES: usize = 1024;
const MAX_CELLS: usize = 4096;
const WIDTH: f64 = 1100.0;

/// Colours from a ratio of 1 to the greatest.
struct Scale {
    top: f64,
}

impl Scale {
    fn new(ratios: impl Iterator<Item = f64>, figure: &mut Figure) -> Self {
        let top = ratios.fold(LEAST_TOP_RATIO, f64::max);
        figure.key("1× or less", &HeatMap::colour(0.0));
        for heat in [0.5, 1.0] {
            figure.key(
                format!("{:.2}×", 1.0 + heat * (top - 1.0)),
                &HeatMap::colour(heat),
            );
        }
        Self { top }
    }

    fn cell(&self, place: &str, ratio: f64) -> HeatCell {
        HeatCell {
            label: format!("{place}: {ratio:.2}×"),
            heat: ((ratio - 1.0) / (self.top - 1.0)).clamp(0.0, 1.0),
            mark: None,
        }
    }
}

pub(super) fn heat_map(diagnosis: &Diagnosis) -> Figure {
    let heat = &diagnosis.heat;
    let blocks = match (heat.ranks(0).len(), heat.iterations(0).len()) {
        (1, 1) => String::new(),
        (ranks, iterations) => format!(
            " A cell is the slowest of {} in {}.",
            counted(ranks, "rank"),
            counted(iterations, "iteration")
        ),
    };
    let mut figure = Figure::new(format!(
        "Each rank's work in each iteration, over the mean of the ranks in the same kernels. Communication is left out.{blocks}"
    ));
    let scale = Scale::new(heat.rows.iter().flatten().copied(), &mut figure);
    let title = |range: Range<usize>, id: &dyn Fn(usize) -> u32| match range.len() {
        1 => id(range.start).to_string(),
        _ => format!("{}–{}", id(range.start), id(range.end - 1)),
    };
    let rows: Vec<_> = (0..heat.rows.len())
        .map(|row| title(heat.ranks(row), &|at| diagnosis.by_rank[at].rank))
        .collect();
    let columns: Vec<_> = (0..heat.rows[0].len())
        .map(|column| {
            title(heat.iterations(column), &|at| {
                diagnosis.iterations[at].iteration
            })
        })
        .collect();
    let cell = |row: usize, column: usize| {
        let (ratio, place) = (heat.rows[row][column], (&rows[row], &columns[column]));
        let place = format!("rank {}, iteration {}", place.0, place.1);
        (!ratio.is_nan()).then(|| scale.cell(&place, ratio))
    };
    let grid = HeatGrid {
        titles: ("rank", "iteration"),
        rows: &rows,
        columns: &columns,
    };
    figure.panel("", "", &grid.draw(WIDTH, cell));
    figure
}

/// Some ranks that are drawn as one.
#[derive(Clone, Copy, Default)]
struct Spot {
    ratio: f64,
    outliers: usize,
}

/// A tile a rack, or else a group of the outermost level. Its cells are the smallest parts of
/// which there are few enough. Without a topology the figure is empty.
pub(super) fn rack_map(diagnosis: &Diagnosis) -> Figure {
    let placement = &diagnosis.placement;
    let Some(outer) = placement.racks().or(placement.levels.last()) else {
        return Figure::new("");
    };
    let mut parts = placement
        .levels
        .iter()
        .take_while(|level| level.name != outer.name);
    let inner: Option<&Level> = (diagnosis.ranks > MAX_CELLS).then(|| {
        parts
            .find(|level| level.groups.len() <= MAX_CELLS)
            .unwrap_or(outer)
    });
    let mut racks = BTreeMap::<u32, BTreeMap<Option<u32>, Spot>>::new();
    for (index, rank) in diagnosis.by_rank.iter().enumerate() {
        if let Some(rack) = outer.group_of[index] {
            let part = inner.map_or(Some(rank.rank), |level| level.group_of[index]);
            let spot = racks.entry(rack).or_default().entry(part).or_default();
            spot.ratio = spot.ratio.max(rank.slowdown.unwrap_or(1.0));
            spot.outliers += usize::from(rank.is_outlier);
        }
    }
    let (count, mut racks) = (racks.len(), Vec::from_iter(racks));
    let worst =
        |spots: &BTreeMap<_, Spot>| spots.values().map(|spot| spot.ratio).fold(0.0, f64::max);
    racks.sort_by(|a, b| worst(&b.1).total_cmp(&worst(&a.1)));
    racks.truncate(MAX_TILES);
    racks.sort_by_key(|(rack, _)| *rack);

    let mut figure = Figure::new(format!(
        "A tile is a {}, and a cell {}, coloured by work over the median rank's. A frame marks a tile with outliers.{}",
        outer.name,
        inner.map_or("a rank".into(), |level| format!(
            "the slowest rank of a {}",
            level.name
        )),
        match count {
            0..=MAX_TILES => String::new(),
            _ => format!(" The slowest {MAX_TILES} of {count} are shown."),
        }
    ));
    let scale = Scale::new(racks.iter().map(|(_, spots)| worst(spots)), &mut figure);
    let cell = |(part, spot): (&Option<u32>, &Spot)| {
        let name = match (inner, part) {
            (Some(level), Some(part)) => level.groups[*part as usize].clone(),
            (None, Some(rank)) => format!("rank {rank}"),
            (_, None) => "elsewhere".into(),
        };
        match spot.outliers {
            0 => scale.cell(&name, spot.ratio),
            count => scale.cell(
                &format!("{name}, {}", counted(count, "outlier")),
                spot.ratio,
            ),
        }
    };
    let tile = |(rack, spots): &(u32, BTreeMap<_, Spot>)| Tile {
        title: outer.groups[*rack as usize].clone(),
        cells: spots.iter().map(cell).collect(),
        is_framed: spots.values().any(|spot| spot.outliers > 0),
    };
    let tiles: Vec<_> = racks.iter().map(tile).collect();
    figure.panel("", "", &tile_map(WIDTH, "The rack map", &tiles));
    figure
}
