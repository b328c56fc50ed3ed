//! What a task is to do, as the file that its node reads.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{hardware, simulator, tuning};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Why a task failed. It goes to the task's log, which the submitter quotes.
pub type TaskError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Simulate(simulator::Order),
    Measure(Box<hardware::Order>),
    Tune(Box<tuning::Order>),
}

/// Only the release that wrote an order reads it, since results are stored by release.
#[derive(Serialize, Deserialize)]
struct Signed<T> {
    foresight_version: String,
    order: T,
}

impl Order {
    pub(super) fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Signed {
            foresight_version: VERSION.into(),
            order: self,
        })
    }

    fn from_json(json: &[u8]) -> Result<Self, TaskError> {
        let signed: Signed<serde_json::Value> = serde_json::from_slice(json)?;
        if signed.foresight_version != VERSION {
            return Err(format!(
                "the job is from foresight {}, and the node runs {VERSION}: set `program` in the Slurm settings",
                signed.foresight_version
            )
            .into());
        }
        Ok(serde_json::from_value(signed.order)?)
    }
}

/// Does what the order in `file` says. A node calls this through `foresight task FILE`.
///
/// # Errors
/// If the order cannot be read, or not all that it asks for was stored.
pub fn serve(file: &Path) -> Result<(), TaskError> {
    let json = fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
    match Order::from_json(&json)? {
        Order::Simulate(order) => order.carry_out(),
        Order::Measure(order) => order.carry_out(),
        Order::Tune(order) => order.carry_out(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_of_another_release_is_refused_with_the_cure() {
        let error = Order::from_json(br#"{"foresight_version": "0.0.1", "order": 7}"#).unwrap_err();
        assert!(error.to_string().contains("set `program`"), "{error}");
    }
}
