//! A simulator's settings, and how those that its authors tuned for one card carry over to another.

use std::collections::BTreeMap;
use std::fmt::Display;

use foresight_models::gpu::{Gpu, catalog};

/// Values by name, in no simulator's syntax.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Settings(pub BTreeMap<String, String>);

impl Settings {
    pub(super) fn set(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.parse().ok()
    }
}

/// A configuration that came with the simulator.
#[derive(Debug)]
pub(super) struct Tuned {
    /// The authors' name for it.
    pub name: &'static str,
    /// The catalog's card with the same SM.
    pub card: &'static str,
    pub settings: Settings,
}

/// The settings that do not carry over as they are.
pub(super) struct Exceptions {
    /// The authors' card has other counts and clocks than any of ours.
    pub sizes: &'static [&'static str],
    /// In cycles. They move by as much as the descriptions differ.
    pub latencies: &'static [&'static str],
}

impl Tuned {
    pub(super) fn gpu(&self) -> &'static Gpu {
        catalog::get(self.card).expect("the tests derive from every tuned configuration")
    }

    /// The authors' settings, changed only where the target differs from their card. That shows in
    /// what the two descriptions generate: `target` and `card`.
    pub(super) fn derive(&self, target: &Settings, card: &Settings, but: &Exceptions) -> Settings {
        let mut derived = self.settings.clone();
        for (name, value) in &target.0 {
            let name = name.as_str();
            let cycles = [&self.settings, target, card].map(|settings| settings.number(name));
            let is_alike = card.0.get(name) == Some(value) && !but.sizes.contains(&name);
            match cycles {
                [Some(tuned), Some(target), Some(card)] if but.latencies.contains(&name) => {
                    // Neither simulator takes fewer than two stages.
                    derived.set(name, (tuned + target - card).max(2.0))
                }
                _ if is_alike && derived.0.contains_key(name) => continue,
                _ => derived.set(name, value),
            };
        }
        derived
    }
}

/// What a simulator is given for one target.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Configuration {
    /// In the simulator's syntax.
    pub text: String,
    /// Whose it is or comes from, in a word or two.
    pub origin: String,
}

impl Configuration {
    pub(super) fn new(text: String, tuned: Option<&Tuned>) -> Self {
        let origin = match tuned {
            Some(tuned) => format!("authors' {}", tuned.name),
            None => "generated".into(),
        };
        Self { text, origin }
    }
}
