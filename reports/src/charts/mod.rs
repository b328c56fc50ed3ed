//! Charts: plots on two axes, stacked bars and heat maps.

mod axis;
mod bars;
mod heat_grid;
mod heat_map;
mod plot;
mod ranked_bars;
mod tile_map;

pub use axis::Axis;
pub use bars::{Bar, Segment, stacked_bars};
pub use heat_grid::HeatGrid;
pub use heat_map::{HeatCell, HeatMap, HeatRow};
pub use plot::Plot;
pub use ranked_bars::ranked_bars;
pub use tile_map::{Tile, tile_map};
