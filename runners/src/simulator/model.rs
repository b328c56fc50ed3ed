//! A simulator behind the interface of every other model.

use foresight_models::counters::Counters;
use foresight_models::model::{Evidence, Model, Prediction, Predictor, Refusal, Target};

use super::{Loaded, Simulator, SimulatorError};
use crate::process;

impl Model for Simulator {
    fn name(&self) -> &str {
        self.backend.tool().name()
    }

    fn prepare<'a>(&'a self, evidence: &Evidence<'a>) -> Result<Box<dyn Predictor + 'a>, Refusal> {
        Ok(Box::new(self.load(evidence.traced()?).map_err(refusal)?))
    }
}

impl Predictor for Loaded<'_> {
    fn predict(&self, target: &Target) -> Result<Prediction, Refusal> {
        Ok(self.simulate(target).map_err(refusal)?.prediction())
    }

    fn counters(&self, target: &Target) -> Counters {
        let simulation = self.simulate(target);
        simulation.map(|one| one.counters).unwrap_or_default()
    }
}

fn refusal(error: SimulatorError) -> Refusal {
    // A caller notes a refusal and goes on to the next case, which Ctrl-C must not allow.
    process::exit_if_interrupted();
    match error {
        SimulatorError::Trace(error) => Refusal::BadInput(error.to_string()),
        SimulatorError::Sample(refusal) => refusal,
        SimulatorError::Unsupported(reason) => Refusal::CannotRun(reason),
        other => Refusal::ToolFailed(other.to_string()),
    }
}
