//! The tokens of a forward pass.

/// One forward pass, or the mean of several that are alike. Keys are those of the mean layer.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Pass {
    /// The requests that decode a token in it, and the keys that they attend to together.
    pub decoding: f64,
    pub decode_attended: f64,
    /// The prompts that it has a part of, and those that it ends.
    pub prompts: f64,
    pub prompts_ended: f64,
    /// Their tokens in it, and the keys that those attend to together.
    pub prompt_tokens: f64,
    pub prompt_attended: f64,
}

/// Consecutive passes over the same requests.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stretch {
    pub passes: f64,
    pub mean: Pass,
    /// The requests that get their first token from it.
    pub first_tokens: f64,
}

impl Stretch {
    pub(super) fn merge(&mut self, other: &Self) {
        self.passes += other.passes;
        let share = other.passes / self.passes;
        self.mean = self
            .mean
            .with(&other.mean, |own, other| own + share * (other - own));
    }
}

impl Pass {
    pub(super) fn is_decode(&self) -> bool {
        self.prompt_tokens == 0.0
    }

    pub(super) fn tokens(&self) -> f64 {
        self.decoding + self.prompt_tokens
    }

    /// The requests that get a token from it.
    pub(super) fn requests(&self) -> f64 {
        self.decoding + self.prompts_ended
    }

    fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            decoding: combine(self.decoding, other.decoding),
            decode_attended: combine(self.decode_attended, other.decode_attended),
            prompts: combine(self.prompts, other.prompts),
            prompts_ended: combine(self.prompts_ended, other.prompts_ended),
            prompt_tokens: combine(self.prompt_tokens, other.prompt_tokens),
            prompt_attended: combine(self.prompt_attended, other.prompt_attended),
        }
    }

    /// The largest part when up to `ways` parts run side by side. A request goes whole to one.
    pub(super) fn split(&self, ways: f64) -> Self {
        let part = |requests: f64| ways.min(requests).max(1.0);
        let [decodes, prompts] = [self.decoding, self.prompts].map(part);
        let parts = Self {
            decoding: decodes,
            decode_attended: decodes,
            prompts,
            prompts_ended: prompts,
            prompt_tokens: prompts,
            prompt_attended: prompts,
        };
        self.with(&parts, |all, parts| all / parts)
    }
}
