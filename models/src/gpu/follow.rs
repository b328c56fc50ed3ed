//! A changed GPU: what depends on a stated figure follows it, in a file as with `--set`.

use super::{ComputeCapability, Gpu, GpuError, Parameters, Setting};

/// Below this share of the boost clock the voltage is at its floor, and power falls only as the
/// clock does. From the H100 SXM it gives the PCIe card 1180 MHz, where the cube alone gives 1310.
const VOLTAGE_FLOOR: f64 = 0.7;

/// One card's DRAM channel is at most about this much faster than a relative's, as an H200's is than an
/// H100 PCIe's. More bandwidth than that needs more channels.
const FASTER_PINS: f64 = 2.0;

/// A parameter's value, and where it comes from.
#[derive(Clone)]
pub(super) struct Figure {
    pub name: String,
    pub value: f64,
    pub source: String,
}

impl Figure {
    pub(super) fn new(name: &str, value: f64, source: &str) -> Self {
        Self {
            name: name.into(),
            value,
            source: source.into(),
        }
    }
}

fn is_stated(figures: &[Figure], name: &str) -> bool {
    figures.iter().any(|figure| figure.name == name)
}

/// Whether the figures are known to be those of another card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Board {
    Same,
    Other,
}

impl Gpu {
    /// This GPU with some parameters changed, and with them those that depend on them.
    ///
    /// # Errors
    /// Names the parameter if it is unknown or if the result could not be built.
    pub fn with(&self, settings: &[Setting]) -> Result<Self, GpuError> {
        let figure = |setting: &Setting| Figure::new(&setting.parameter, setting.value, "--set");
        let figures: Vec<_> = settings.iter().map(figure).collect();
        (self.restated(&figures, Board::Same, None)).map_err(|problem| GpuError::Invalid {
            origin: format!("--set on {}", self.name),
            problem,
        })
    }

    pub(super) fn restated(
        &self,
        figures: &[Figure],
        board: Board,
        physical_sm_count: Option<u32>,
    ) -> Result<Self, String> {
        let (was, mut gpu) = (&self.parameters, self.clone());
        for figure in figures {
            gpu.parameters.set(&figure.name, figure.value)?;
            (gpu.sources).insert(figure.name.clone(), figure.source.clone());
        }
        let is = gpu.parameters;
        // A partition keeps its card's GPCs and memory system.
        let is_other = board == Board::Other
            || is.gpc_count != was.gpc_count
            || (is_stated(figures, "l2_mib") && is_stated(figures, "dram_gbps"));
        let own_sms = if is_other { 0 } else { self.physical_sm_count };
        gpu.physical_sm_count = physical_sm_count.unwrap_or(own_sms).max(is.sm_count);

        let mut change = Change {
            from: self,
            gpu,
            figures,
        };
        change.units(is_other);
        change.clocks(is_other);
        change.rates();
        change.power();
        change.gpu.parameters.check()?;
        Ok(change.gpu)
    }

    pub(super) fn figure(&self, name: &str) -> Figure {
        let source = self.sources.get(name).map_or("", String::as_str);
        Figure::new(name, self.parameters.get(name).unwrap_or_default(), source)
    }

    /// A copy to describe a related card from, for which every figure is an estimate.
    pub(super) fn as_estimate(&self) -> Self {
        let mut gpu = self.clone();
        for source in gpu.sources.values_mut() {
            *source = format!("estimate: as on the {} ({source})", self.title);
        }
        gpu
    }

    /// What a file that states every figure starts from.
    pub(super) fn blank() -> Self {
        Self {
            name: String::new(),
            title: String::new(),
            device_names: Vec::new(),
            compute_capability: ComputeCapability::VOLTA,
            parameters: Parameters::default(),
            sources: Default::default(),
            physical_sm_count: 0,
            is_as_run: false,
            parts: 1.0,
        }
    }
}

struct Change<'a> {
    from: &'a Gpu,
    gpu: Gpu,
    figures: &'a [Figure],
}

impl Change<'_> {
    /// Gives `name` the value that `leaders` imply, unless it was stated itself.
    fn follow(&mut self, name: &str, value: f64, leaders: &str) {
        let before = self.gpu.parameters.get(name).unwrap_or_default();
        let is_moved = (value - before).abs() > 1e-12 * before;
        if !is_moved || is_stated(self.figures, name) {
            return;
        }
        let range = Parameters::ALL.iter().find(|p| p.name == name);
        let value = range.map_or(value, |p| value.clamp(p.min, p.max));
        self.gpu.parameters.store(name, value);
        let source = format!(
            "estimate: follows {leaders}, from the {}'s {before}",
            self.from.title
        );
        self.gpu.sources.insert(name.into(), source);
    }

    /// Makes each parameter follow in which `implied` differs from the first card.
    fn follow_all(&mut self, implied: &Parameters, leaders: &str) {
        for name in Parameters::ALL.iter().map(|parameter| parameter.name) {
            if let Some(value) = implied.get(name)
                && Some(value) != self.from.parameters.get(name)
            {
                self.follow(name, value, leaders);
            }
        }
    }

    /// GPCs hold the SMs, and L2's slices sit on the DRAM channels.
    fn units(&mut self, is_other: bool) {
        let (was, is) = (&self.from.parameters, self.gpu.parameters);
        if self.gpu.physical_sm_count != self.from.physical_sm_count {
            let per_gpc = self.gpu.compute_capability.sms_per_gpc();
            let kept = if is_other { 0 } else { was.gpc_count };
            let gpcs = self.gpu.physical_sm_count.div_ceil(per_gpc).max(kept);
            self.follow("gpc_count", gpcs.into(), "`sm_count`");
        }
        if is_other {
            let width = (is.l2_mib / was.l2_mib).max(is.dram_gbps / was.dram_gbps / FASTER_PINS);
            for (name, count) in [
                ("l2_slices", was.l2_slices),
                ("dram_channels", was.dram_channels),
            ] {
                self.follow(
                    name,
                    (f64::from(count) * width).round(),
                    "`l2_mib` and `dram_gbps`",
                );
            }
        }
    }

    fn clocks(&mut self, is_other: bool) {
        const BOOST: &str = "`boost_clock_mhz`";
        let was = &self.from.parameters;
        let boost_mhz = self.gpu.parameters.boost_clock_mhz;
        let ratio = boost_mhz / was.boost_clock_mhz;
        let base_mhz = was.base_clock_mhz * if is_other { ratio } else { 1.0 };
        self.follow("base_clock_mhz", base_mhz.min(boost_mhz), BOOST);
        self.follow(
            "tensor_boost_clock_mhz",
            was.tensor_boost_clock_mhz * ratio,
            BOOST,
        );
        self.follow("l2_clock_mhz", was.l2_clock_at(boost_mhz), BOOST);

        let is = self.gpu.parameters;
        let along_line =
            |sm_mhz: f64, from_mhz: f64| was.l2_clock_at(sm_mhz) / was.l2_clock_at(from_mhz);
        let off_line = is.l2_clock_mhz / was.l2_clock_at(boost_mhz);
        let mut implied = was.at_clocks(boost_mhz, is.l2_clock_mhz);
        implied.base_l2_clock_mhz *= along_line(is.base_clock_mhz, was.base_clock_mhz) * off_line;
        implied.l2_gbps *= f64::from(is.l2_slices) / f64::from(was.l2_slices);
        self.follow_all(&implied, "the clocks and `l2_slices`");
    }

    fn rates(&mut self) {
        let (was, is) = (&self.from.parameters, self.gpu.parameters);
        if was.tensor_fp16_flops > 0.0 {
            let implied = was.with_tensor_cores(is.tensor_fp16_flops / was.tensor_fp16_flops);
            self.follow_all(&implied, "`tensor_fp16_flops`");
        }
        let fp64 = was.tensor_fp64_flops * is.fp64_lanes / was.fp64_lanes;
        self.follow("tensor_fp64_flops", fp64, "`fp64_lanes`");
    }

    /// Power goes as the busy lanes × f³, since the voltage follows the clock.
    fn power(&mut self) {
        let (was, is) = (&self.from.parameters, self.gpu.parameters);
        let sms = f64::from(self.gpu.physical_sm_count) / f64::from(self.from.physical_sm_count);
        let floor_mhz = VOLTAGE_FLOOR * was.boost_clock_mhz;
        let held = |dense_mhz: f64, lanes: f64| {
            let mhz = dense_mhz / (sms * lanes).cbrt();
            let power = mhz * mhz.max(floor_mhz).powi(2) * is.power_limit_w / was.power_limit_w;
            power.cbrt().min(power / floor_mhz.powi(2))
        };
        let tensor = is.tensor_fp16_flops.max(1.0) / was.tensor_fp16_flops.max(1.0);
        let fp32 = is.fp32_lanes / was.fp32_lanes;
        let leaders = "the power for each lane";
        self.follow("fp32_clock_mhz", held(was.fp32_clock_mhz, fp32), leaders);
        self.follow(
            "tensor_clock_mhz",
            held(was.tensor_clock_mhz, tensor),
            leaders,
        );
    }
}
