//! The winning launch settings of a tuning folder, which can be applied to the application.

use std::io;
use std::path::{Path, PathBuf};

use foresight_files::{atomic, text};
use foresight_jobs::check_header;
use foresight_runners::codelet::Codelet;
use serde::{Deserialize, Serialize};

use super::error::TuningError;
use super::evaluation::LaunchSettings;

const FORMAT: &str = "foresight-tuned-shapes";
const FORMAT_VERSION: u32 = 1;
const FILE: &str = "shapes.json";
const MAX_BYTES: u64 = 64 << 20;
pub(super) const CUBINS_FOLDER: &str = "cubins";

/// The name of a codelet's code with a register limit, in [`CUBINS_FOLDER`].
pub(super) fn cubin_name(digest: &str, max_registers: u32) -> String {
    format!("{digest}-{max_registers}.cubin")
}

/// Launches of `kernel` that are as `from` become as `to`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rule {
    pub kernel: String,
    pub from: LaunchSettings,
    pub to: LaunchSettings,
    /// The code with the register limit. A kernel that uses variables has none, since a second copy of
    /// its module would not share them.
    pub cubin: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    format: String,
    version: u32,
    gpu: String,
    launches: Vec<Rule>,
}

/// New settings for some of an application's launches.
#[derive(Debug, Clone, PartialEq)]
pub struct Shapes {
    folder: PathBuf,
    stored: Stored,
}

impl Shapes {
    pub(super) fn new(folder: &Path, gpu: &str) -> Self {
        let stored = Stored {
            format: FORMAT.into(),
            version: FORMAT_VERSION,
            gpu: gpu.into(),
            launches: Vec::new(),
        };
        let folder = folder.into();
        Self { folder, stored }
    }

    /// Has launches like `codelet`'s made as `winner`, unless an earlier codelet speaks for them.
    pub fn add(&mut self, codelet: &Codelet, winner: LaunchSettings) {
        let (kernel, from) = (&codelet.launch().kernel, LaunchSettings::of(codelet));
        if self
            .rules()
            .iter()
            .any(|r| r.kernel == *kernel && r.from == from)
        {
            return;
        }
        let limit = winner.max_registers.filter(|_| !codelet.shares_variables());
        self.stored.launches.push(Rule {
            kernel: kernel.clone(),
            from,
            to: winner,
            cubin: limit.map(|limit| cubin_name(codelet.digest(), limit)),
        });
    }

    /// # Errors
    /// If the folder cannot be written.
    pub fn save(&self) -> Result<(), TuningError> {
        let path = self.folder.join(FILE);
        atomic::write(&path, |out| {
            serde_json::to_writer_pretty(&mut *out, &self.stored)?;
            writeln!(out)
        })
        .map_err(TuningError::file(&path))
    }

    /// The shapes that tuning left in `folder`.
    ///
    /// # Errors
    /// If there are none, or they are damaged or of a later version.
    pub fn open(folder: &Path) -> Result<Self, TuningError> {
        let path = folder.join(FILE);
        let invalid = |problem| TuningError::invalid(&path, problem);
        let json = text::read_small(&path, MAX_BYTES).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => invalid(
                "there is no such file: name the --out folder of `foresight tune CODELET`".into(),
            ),
            _ => invalid(error.to_string()),
        })?;
        check_header(json.as_bytes(), FORMAT, FORMAT_VERSION).map_err(invalid)?;
        let stored: Stored = serde_json::from_str(&json).map_err(|e| invalid(e.to_string()))?;
        for Rule {
            kernel, to, cubin, ..
        } in &stored.launches
        {
            let is_sound = !kernel.contains(char::is_control)
                && !to.grid.contains(&0)
                && !to.block.contains(&0)
                && to.carve_out_percent.is_none_or(|percent| percent <= 100);
            if !is_sound {
                return Err(invalid(format!(
                    "{kernel:?} has no valid launch: tune again"
                )));
            }
            let cubin = cubin
                .as_ref()
                .map(|name| folder.join(CUBINS_FOLDER).join(name));
            if let Some(cubin) = cubin.filter(|path| !path.is_file()) {
                let cubin = cubin.display();
                return Err(invalid(format!(
                    "{cubin} is missing: tune again into a new folder"
                )));
            }
        }
        let folder = folder.into();
        Ok(Self { folder, stored })
    }

    /// The GPU that they were tuned on.
    pub fn gpu(&self) -> &str {
        &self.stored.gpu
    }

    /// Whether no launch was beaten.
    pub fn is_empty(&self) -> bool {
        self.rules().is_empty()
    }

    pub(super) fn rules(&self) -> &[Rule] {
        &self.stored.launches
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }
}
