//! Which models take part in a run.

use foresight_models::model::{Evidence, Model};
use foresight_models::registry;
use foresight_runners::simulator::Simulator;
use foresight_runners::tools::Tool;
use serde::Serialize;

use crate::traced::{Live, Traced};
use crate::{Entrant, PlanError};

/// The columns of a run, and those that could not be had.
#[derive(Default)]
#[non_exhaustive]
pub struct Roster {
    pub entrants: Vec<Box<dyn Entrant>>,
    pub skipped: Vec<Skipped>,
}

/// A model that did not run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    pub model: String,
    pub reason: String,
    /// Whether its recorded results stand in.
    pub is_recorded: bool,
}

impl Roster {
    /// The built-in models, and the recorded results of the simulators.
    pub fn built_in() -> Self {
        let mut roster = Self::default();
        for &model in registry::all() {
            let entrant: Box<dyn Entrant> = match reads_traces(model) {
                true => Box::new(Traced::new(model.name(), Live::Model(model))),
                false => Box::new(model),
            };
            roster.entrants.push(entrant);
        }
        for name in Simulator::TOOLS.map(Tool::name) {
            let recorded = Traced::new(name, Live::Nothing);
            if recorded.has_records() {
                roster.entrants.push(Box::new(recorded));
            }
        }
        roster
    }

    /// Runs the user's simulator on the embedded traces, in place of its record. With
    /// `whole_card_only` it is not asked about partitions.
    pub fn simulate_with(&mut self, simulator: Simulator, whole_card_only: bool) {
        let name = simulator.name().to_owned();
        let live = Box::new(Traced::new(
            &name,
            Live::Simulator {
                simulator: Box::new(simulator),
                whole_card_only,
            },
        ));
        match self
            .entrants
            .iter_mut()
            .find(|entrant| entrant.name() == name)
        {
            Some(recorded) => *recorded = live,
            None => self.entrants.push(live),
        }
    }

    /// Notes why the simulator called `name` does not run.
    pub fn skip(&mut self, name: &str, reason: impl ToString) {
        let is_recorded = self.entrants.iter().any(|entrant| entrant.name() == name);
        self.skipped.push(Skipped {
            model: name.into(),
            reason: reason.to_string(),
            is_recorded,
        });
    }

    /// The models, the skipped ones included.
    pub fn names(&self) -> Vec<&str> {
        let mut known: Vec<_> = self.entrants.iter().map(|entrant| entrant.name()).collect();
        for skipped in &self.skipped {
            if !known.contains(&&*skipped.model) {
                known.push(&skipped.model);
            }
        }
        known
    }

    /// The models called `names`, in that order. No names leave the roster as it is.
    ///
    /// # Errors
    /// Lists the models if a name is none of them.
    pub fn only(mut self, names: &[String]) -> Result<Self, PlanError> {
        if names.is_empty() {
            return Ok(self);
        }
        let place = |model: &str| {
            names
                .iter()
                .position(|name| name.trim().eq_ignore_ascii_case(model))
        };
        let known = self.names();
        let is_known = |name: &&String| {
            known
                .iter()
                .any(|model| name.trim().eq_ignore_ascii_case(model))
        };
        if let Some(name) = names.iter().find(|name| !is_known(name)) {
            return Err(PlanError::UnknownModel {
                name: name.clone(),
                known: known.join(", "),
            });
        }
        self.entrants
            .retain(|entrant| place(entrant.name()).is_some());
        self.entrants.sort_by_key(|entrant| place(entrant.name()));
        self.skipped
            .retain(|skipped| place(&skipped.model).is_some());
        Ok(self)
    }
}

/// Whether a trace is what `model` asks for when it is given nothing.
pub(crate) fn reads_traces(model: &dyn Model) -> bool {
    let nothing = Evidence::default();
    model.prepare(&nothing).err() == nothing.traced().err()
}
