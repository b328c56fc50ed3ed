//! The simple models that a better one has to beat. They use datasheet rates and nothing fitted.

mod bottleneck;
mod roofline;

pub use bottleneck::Bottleneck;
pub use roofline::Roofline;

use crate::gpu::Gpu;
use crate::work::{WARP, Work};

/// A unit and the time for which a launch keeps it busy.
type Load = (&'static str, f64);

/// The roofs of the roofline model: each arithmetic pipe, and DRAM.
pub(crate) fn roofs(work: &Work, gpu: &Gpu, sm_count: u32, clock_ghz: f64) -> [Load; 6] {
    let p = &gpu.parameters;
    let ns = |cycles: f64| cycles / (f64::from(sm_count) * clock_ghz);
    [
        ("fp32", ns(work.fma * WARP / p.fp32_lanes)),
        ("int", ns(work.alu * WARP / p.int_lanes)),
        ("fp64", ns(work.fp64 * WARP / p.fp64_lanes)),
        ("fp16", ns(work.fp16 * WARP * 2.0 / p.fp16_lanes)),
        ("tensor", ns(work.tensor_cycles(gpu))),
        (
            "dram",
            (work.dram_read_bytes + work.dram_write_bytes) / p.dram_gbps,
        ),
    ]
}

pub(crate) fn busiest(loads: impl IntoIterator<Item = Load>) -> Load {
    loads.into_iter().fold(
        ("none", 0.0),
        |most, load| if load.1 > most.1 { load } else { most },
    )
}
