//! A sample's runs on a simulator, and the launch that they come to.

use foresight_models::gpu::Gpu;
use foresight_models::model::Target;
use foresight_models::sampling::{self, Projection};

use super::{Loaded, Simulation, SimulatorError};

impl Loaded<'_> {
    /// The runs that stand for the launch on `gpu`, if the trace is a sample.
    pub(super) fn projection(&self, gpu: &Gpu) -> Result<Option<Projection>, SimulatorError> {
        let Some(sample) = &self.sample else {
            return Ok(None);
        };
        if self.simulator.own_configuration.is_some() {
            return Err(SimulatorError::Unsupported(
                "a sample runs on a part of the GPU, which your configuration does not describe: \
                 leave that out, or trace the whole launch"
                    .into(),
            ));
        }
        Ok(Some(sample.projection(gpu)?))
    }

    /// One run's blocks, as a launch of their own.
    pub(super) fn part(&self, run: &sampling::Run) -> Result<Self, SimulatorError> {
        Ok(Self {
            simulator: self.simulator,
            trace: run.trace.clone(),
            sample: None,
            header: Some(run.trace.open()?.header().clone()),
            warp_instructions: run.warp_instructions,
            digest: (self.simulator.digest).and_stream(run.trace.stored_bytes()?)?,
        })
    }

    /// It costs what all its runs do, and has the log of the longest.
    pub(super) fn project(
        &self,
        projection: &Projection,
        target: &Target,
    ) -> Result<Simulation, SimulatorError> {
        let simulate = |run: &sampling::Run| {
            (self.part(run)?).simulate_whole(&Target::new(&run.gpu, target.clocks))
        };
        let runs = projection.runs().iter().map(simulate);
        let mut runs = runs.collect::<Result<Vec<_>, _>>()?;
        let times: Vec<_> = runs.iter().map(|run| run.time_ns).collect();
        let counters: Vec<_> = runs.iter().map(|run| run.counters.clone()).collect();
        let mut launch = runs.swap_remove(runs.len() - 1);
        let (time_ns, clock_ghz) = (
            projection.time_ns(&times)?,
            target.gpu.clock_mhz(target.clocks) / 1e3,
        );
        launch.cycles += (time_ns - launch.time_ns) * clock_ghz;
        (launch.time_ns, launch.sampled) = (time_ns, true);
        launch.counters = (projection.counters(&counters))
            .with_ipc(target.gpu.parameters.sm_count, time_ns * clock_ghz);
        for shorter in runs {
            launch.usage.wall += shorter.usage.wall;
            launch.usage.cpu += shorter.usage.cpu;
            launch.cached &= shorter.cached;
        }
        Ok(launch)
    }
}
