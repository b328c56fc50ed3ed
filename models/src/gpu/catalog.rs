//! The GPUs that are built in.

use std::path::Path;
use std::sync::LazyLock;

use foresight_files::text;

use super::{Gpu, GpuError, GpuEvidence, file};

/// A description is a page of text; anything larger is another kind of file.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The GPUs behind the headline figure, which `--gpus all` means.
pub const NINE: [&str; 9] = [
    "v100", "t4", "rtx3080", "a10", "a100", "l4", "h100", "h200", "h20",
];

macro_rules! files {
    ($($name:literal: $evidence:ident,)*) => {
        &[$(($name, include_str!(concat!("../../gpus/", $name, ".toml")), GpuEvidence::$evidence),)*]
    };
}

/// Each card's file, and the times that `validate` scores it on. A card comes after its `base`, and
/// follows it when that is fitted anew.
const FILES: &[(&str, &str, GpuEvidence)] = files![
    "v100": Published,
    "t4": Published,
    "rtx3080": Published,
    "a10": Published,
    "a100": Published,
    "l4": Published,
    "h100": Measured,
    "h200": Measured,
    "h20": Published,
    "rtx2080ti": Published,
    "titan-rtx": Published,
    "a100-80gb": Published,
    "a100-pcie": Published,
    "a100-80gb-pcie": None,
    "a10g": None,
    "a40": None,
    "rtxa6000": Published,
    "rtx3090": Published,
    "rtx-a2000": Published,
    "rtx-a4000": Published,
    "rtx-a4500": Published,
    "rtx3060-laptop": Published,
    "agx-orin": None,
    "rtx6000ada": Published,
    "l20": None,
    "l40": None,
    "l40s": Published,
    "rtx4090": None,
    "h100-pcie": None,
    "h100-nvl": None,
    "h800": None,
    "gh200": Published,
    "b200": Published,
    "gb200": Published,
    "b300": None,
    "rtxpro6000": Published,
    "rtx5090": None,
];

static CATALOG: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let mut known: Vec<Gpu> = Vec::new();
    for (name, text, _) in FILES {
        let mut gpu = file::parse(text, name, &known).expect("the tests parse every built-in GPU");
        let is_base = |base: &&Gpu| text.contains(&format!("\nbase = \"{}\"", base.name));
        // A figure of a related card is an estimate for this one.
        for base in known.iter().filter(is_base) {
            for (name, source) in &mut gpu.sources {
                if !text.contains(&format!("\n{name} =")) && !source.starts_with("estimate") {
                    *source = format!("estimate: as on the {} ({source})", base.title);
                }
            }
        }
        known.push(gpu);
    }
    known
});

impl Gpu {
    /// Reads a GPU file.
    ///
    /// # Errors
    /// Names the file, and the line and parameter where there is one.
    pub fn from_file(path: &Path) -> Result<Self, GpuError> {
        let origin = path.display().to_string();
        let text = text::read_small(path, MAX_FILE_BYTES).map_err(|error| GpuError::Invalid {
            origin: origin.clone(),
            problem: error.to_string(),
        })?;
        Self::from_toml(&text, &origin)
    }

    /// Parses a GPU description. `origin` is the file's name, which also names a GPU with no `name`.
    ///
    /// # Errors
    /// As [`from_file`](Self::from_file).
    pub fn from_toml(text: &str, origin: &str) -> Result<Self, GpuError> {
        file::parse(text, origin, all()).map_err(|problem| GpuError::Invalid {
            origin: origin.into(),
            problem,
        })
    }

    /// The times that predictions for this very configuration have been scored on. A changed card
    /// has none, but for a partition of a card whose partitions were measured.
    pub fn evidence(&self) -> GpuEvidence {
        let of = |(gpu, &(_, _, evidence)): (&Gpu, &(&str, &str, GpuEvidence))| {
            let mut whole = self.parameters;
            if evidence == GpuEvidence::Measured {
                whole.sm_count = self.physical_sm_count;
            }
            let is_card = gpu.compute_capability == self.compute_capability;
            (is_card && gpu.parameters == whole).then_some(evidence)
        };
        all()
            .iter()
            .zip(FILES)
            .find_map(of)
            .unwrap_or(GpuEvidence::None)
    }
}

/// Every built-in GPU.
pub fn all() -> &'static [Gpu] {
    &CATALOG
}

/// The built-in GPU called `name`, in any letter case.
///
/// # Errors
/// Lists the catalog if there is none.
pub fn get(name: &str) -> Result<&'static Gpu, GpuError> {
    file::find(name, all())
}

/// The GPUs that a command line names: catalog names, paths of TOML files, or `all` for the nine.
///
/// # Errors
/// If a name is unknown or a file is not a valid description.
pub fn resolve<S: AsRef<str>>(names: &[S]) -> Result<Vec<Gpu>, GpuError> {
    let mut gpus = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        if name == "all" {
            gpus.extend(resolve(&NINE)?);
            continue;
        }
        gpus.push(match get(name) {
            Ok(gpu) => gpu.clone(),
            Err(_) if name.ends_with(".toml") || Path::new(name).is_file() => {
                Gpu::from_file(Path::new(name))?
            }
            Err(unknown) => return Err(unknown),
        });
    }
    Ok(gpus)
}
