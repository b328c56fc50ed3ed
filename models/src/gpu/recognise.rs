//! Finds the description of the GPU that a profile was taken on.

use super::follow::{Board, Figure};
use super::relative::{self, Likeness};
use super::{ComputeCapability, Device, Gpu, GpuError, catalog};

const ATTRIBUTES: &str = "the device's attributes";
/// Faster links than this are C2C, beside which the card's PCIe lane carries no data.
const MAX_PCIE_GBPS: f64 = 256.0;

/// The GPU that a profile was taken on.
#[derive(Debug, Clone, PartialEq)]
pub struct SourceGpu {
    /// Its description.
    pub gpu: Gpu,
    /// Set when the card is in no description, so that some of its figures are borrowed.
    pub warning: Option<String>,
}

/// Looks `device` up in `extra` (the user's own files) and then in the catalog. Any other card is
/// described from its attributes, and takes what they do not tell from its nearest relative.
///
/// # Errors
/// If the profile says too little about its device, or the device is older than Volta.
pub fn recognise(device: &Device, extra: &[Gpu]) -> Result<SourceGpu, GpuError> {
    let invalid = |problem: String| GpuError::Invalid {
        origin: "the profile's device".into(),
        problem,
    };
    // A MIG instance or a cut-down board can carry the name of the whole card.
    let is_device = |gpu: &&Gpu| {
        gpu.device_names.contains(&device.name)
            && device
                .sm_count
                .is_none_or(|count| count == gpu.parameters.sm_count)
    };
    let known = |gpu| Ok(SourceGpu { gpu, warning: None });
    if let Some(gpu) = extra.iter().find(is_device) {
        return known(gpu.clone());
    }
    if let Some(gpu) = catalog::all().iter().find(is_device) {
        let slot = Vec::from_iter(slot(device, gpu));
        return known(gpu.restated(&slot, Board::Same, None).map_err(invalid)?);
    }

    if let Some(gpu) = only_fit(device) {
        let warning = format!(
            "the file does not name its GPU, which is taken for the {} by its compute capability and its memory. If it \
             is another, name it with --source",
            gpu.name
        );
        return Ok(SourceGpu {
            gpu: gpu.clone(),
            warning: Some(warning),
        });
    }
    let (Some(capability), Some(sm_count)) = (device.compute_capability, device.sm_count) else {
        return Err(invalid(
            "the file does not say which GPU it is from: export it with `--page raw`, or name the GPU with --source".into(),
        ));
    };
    if capability < ComputeCapability::VOLTA {
        return Err(invalid(format!(
            "compute capability {capability} has none of the counters that the models read: profile on Volta or later"
        )));
    }
    let likeness = Likeness {
        capability,
        name: &device.name,
        sm_count: sm_count.into(),
        dram_gbps: device.dram_gbps(),
    };
    let relative = relative::nearest(&likeness, catalog::all()).expect("the catalog is not empty");
    let gpu = describe(device, &likeness, relative).map_err(invalid)?;
    let warning = if device.name.is_empty() {
        format!(
            "the file does not name its GPU, which has compute capability {capability} and {sm_count} SMs: it is taken to \
             be like {}. Name it with --source, or export with `--page raw`",
            relative.name
        )
    } else {
        format!(
            "`{}` is not in the catalog: it is described from the profile, with the latencies of {}. Run \
             `foresight calibrate` on the card and pass the file with --source for better predictions",
            device.name.escape_debug(),
            relative.name
        )
    };
    Ok(SourceGpu {
        gpu,
        warning: Some(warning),
    })
}

/// The catalog card for a device that does not even give its SMs, where the cards that fit what it
/// does give are all of about one size. Volta had one chip, and other generations have many.
fn only_fit(device: &Device) -> Option<&'static Gpu> {
    let capability = device
        .compute_capability
        .filter(|_| device.sm_count.is_none())?;
    let off = |gpu: &Gpu| match device.dram_gbps() {
        Some(gbps) => (gbps / gpu.parameters.dram_gbps - 1.0).abs(),
        None => f64::from(capability != ComputeCapability::VOLTA),
    };
    let fits = || {
        (catalog::all().iter())
            .filter(|gpu| gpu.compute_capability == capability && off(gpu) < 0.05)
    };
    let nearest = fits().min_by(|a, b| off(a).total_cmp(&off(b)))?;
    let sms = nearest.parameters.sm_count;
    fits()
        .all(|gpu| gpu.parameters.sm_count.abs_diff(sms) <= sms / 8)
        .then_some(nearest)
}

/// The card's link to its host, if that is not the one that `like` describes.
fn slot(device: &Device, like: &Gpu) -> Option<Figure> {
    let described = like.parameters.host_link_gbps;
    let is_other = |gbps: &f64| described < MAX_PCIE_GBPS && (gbps / described - 1.0).abs() > 0.1;
    let gbps = device.pcie_gbps.filter(is_other)?;
    Some(Figure::new("host_link_gbps", gbps, ATTRIBUTES))
}

fn describe(device: &Device, card: &Likeness, relative: &Gpu) -> Result<Gpu, String> {
    let (capability, like) = (card.capability, &relative.parameters);
    let count = |value: Option<u32>| value.map(f64::from);
    let scaled = |value: Option<u64>, unit: u64| value.map(|value| value as f64 / unit as f64);
    let shared_kib = scaled(device.shared_bytes_per_sm, 1 << 10).map(f64::floor);
    let l2_mib = scaled(device.l2_bytes, 1 << 20);
    // The attribute also counts slices that are switched off.
    let slices_by_size = l2_mib.map(|mib| (f64::from(like.l2_slices) * mib / like.l2_mib).round());
    let l2_slices = count(device.l2_slices).map(|all| all.min(slices_by_size.unwrap_or(all)));
    let channels =
        (device.memory_bus_bits).map(|bits| bits.div_ceil(capability.dram_channel_bits()));
    let channel_gbps = like.dram_gbps / f64::from(like.dram_channels);
    // Every chip with a ratio of 32 or 64 has two lanes, whatever its FP32 lanes are.
    let fp64_lanes = |ratio| {
        if ratio >= 32.0 {
            2.0
        } else {
            like.fp32_lanes / ratio
        }
    };
    // A slice of a card shares the card's power. Of any other card the cap is not known.
    let is_slice = (relative.device_names.iter()).any(|whole| device.name.starts_with(whole))
        && device.max_clock_mhz == Some(like.boost_clock_mhz);
    let dense = |own_mhz| device.max_clock_mhz.filter(|_| !is_slice).or(Some(own_mhz));
    let attributes = [
        ("sm_count", count(device.sm_count)),
        ("max_warps_per_sm", count(device.max_warps_per_sm)),
        ("max_blocks_per_sm", count(device.max_blocks_per_sm)),
        ("registers_per_sm", count(device.registers_per_sm)),
        ("shared_kib_per_sm", shared_kib),
        (
            "l1_kib_per_sm",
            shared_kib.map(|kib| kib.max(like.l1_kib_per_sm.into())),
        ),
        ("fp32_lanes", device.fp32_lanes),
        (
            "fp64_lanes",
            (device.fp64_lanes).or(count(device.fp32_to_fp64_ratio).map(fp64_lanes)),
        ),
        ("boost_clock_mhz", device.max_clock_mhz),
        ("fp32_clock_mhz", dense(like.fp32_clock_mhz)),
        ("tensor_clock_mhz", dense(like.tensor_clock_mhz)),
        ("l2_mib", l2_mib),
        ("l2_slices", l2_slices),
        ("dram_gib", scaled(device.memory_bytes, 1 << 30)),
        ("dram_channels", count(channels)),
        (
            "dram_gbps",
            (device.dram_gbps()).or(count(channels).map(|channels| channels * channel_gbps)),
        ),
    ];
    let differs = |(name, value): (&str, Option<f64>)| Some(Figure::new(name, value?, ATTRIBUTES));
    let figures = attributes.into_iter().filter_map(differs);
    let own = relative::own_figures(card);
    let figures = Vec::from_iter(own.into_iter().chain(figures).chain(slot(device, relative)));

    let mut like = relative.as_estimate();
    like.compute_capability = capability;
    let mut gpu = like.restated(&figures, Board::Other, None)?;
    gpu.title = if device.name.is_empty() {
        "unnamed GPU".into()
    } else {
        device.name.clone()
    };
    let name = gpu.title.to_lowercase().replace("nvidia ", "");
    gpu.name = name.replace(' ', "-");
    gpu.device_names = vec![device.name.clone()];
    Ok(gpu)
}
