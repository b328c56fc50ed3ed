//! Codelets: single launches that are recorded from a program, and replayed without it.
//!
//! A codelet is a folder, `NAME.codelet`, with a manifest and the pieces of memory and code that it
//! names. A piece that several codelets hold is one file with several hard links.

mod comparison;
mod error;
mod journal;
mod layout;
mod manifest;
mod memory;
mod pack;
mod pieces;
mod record;
mod replay;
mod replayer;
mod workload;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::Code;
use rayon::prelude::*;

use crate::code::{self, fat_binary, ptx};

pub use comparison::{Comparison, Float, Tolerance};
pub use error::Error;
pub use manifest::{MAX_MEMORY_BYTES, RecordedLaunch};
pub use pack::source_name;
pub use record::{Recorded, Recording, Refusal, record};
pub(crate) use replay::TASK;
pub use replay::{Loader, Replay, Replayed, replay};
pub use replayer::{Overrides, Replayer};
pub(crate) use workload::serve_if_profiled;
pub use workload::{SET, is_named_by, profile_options, select};

use manifest::{Content, Manifest};

const EXTENSION: &str = "codelet";

/// A recorded launch, whose manifest has been read and checked.
#[derive(Debug, Clone)]
pub struct Codelet {
    path: PathBuf,
    name: String,
    digest: String,
    manifest: Manifest,
}

impl Codelet {
    /// Opens a folder `NAME.codelet`. Its pieces are checked as they are read.
    ///
    /// # Errors
    /// If it is no codelet, is damaged, or is of a later version.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (manifest, digest) = Manifest::read(path)?;
        let whole = fs::canonicalize(path).map_err(Error::file(path))?;
        let name = whole.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self {
            name: name
                .strip_suffix(&format!(".{EXTENSION}"))
                .unwrap_or(&name)
                .into(),
            path: path.into(),
            digest,
            manifest,
        })
    }

    /// Its folder's name, without `.codelet`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its folder, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Of all that it holds, wherever it lies and whatever its name.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The launch that it holds.
    pub fn launch(&self) -> &RecordedLaunch {
        &self.manifest.launch
    }

    /// The name of the card that it was recorded on.
    pub fn card(&self) -> &str {
        &self.manifest.card.name
    }

    /// Whether it can be compiled again, with a register limit or for a later card.
    pub fn has_ptx(&self) -> bool {
        self.manifest.has_ptx
    }

    /// Whether its module has `__device__` or `__constant__` variables.
    pub fn has_variables(&self) -> bool {
        !self.manifest.variables.is_empty()
    }

    /// Whether its kernel may use a variable that the program can change, which a second build of its
    /// module would not share.
    pub fn shares_variables(&self) -> bool {
        /// How the compiler names the tables of its mathematical functions, and strings.
        const CONSTANTS: [&str; 3] = ["__cudart_", "$str", "__unnamed_"];
        let own = self.own_ptx(self.manifest.card.compute_capability);
        let own = own.ok().flatten();
        let names = self.manifest.variables.iter().map(|one| &one.name);
        names
            .filter(|name| !CONSTANTS.iter().any(|start| name.starts_with(start)))
            .any(|name| own.as_ref().is_none_or(|own| ptx::uses(own, name)))
    }

    /// If not, any launch that writes nothing reproduces the recording.
    pub fn changes_memory(&self) -> bool {
        self.manifest
            .changes()
            .any(|change| change.before != change.after)
    }

    /// The device memory that it restores.
    pub fn memory_bytes(&self) -> u64 {
        self.manifest
            .changes()
            .map(|change| change.before.bytes)
            .sum()
    }

    /// The one that it was recorded with.
    pub fn tolerance(&self) -> Option<Tolerance> {
        self.manifest.tolerance
    }

    /// Its kernel's code under those of the `limits` on registers at which its PTX compiles. It needs
    /// NVRTC, and no card.
    pub fn limited_code(
        &self,
        architecture: ComputeCapability,
        limits: &[Option<u32>],
    ) -> BTreeMap<Option<u32>, Code> {
        let own = self.own_ptx(architecture).ok().flatten();
        own.map_or_else(BTreeMap::new, |own| {
            code::limited(&own, architecture, limits)
        })
    }

    /// Its kernel's PTX, if it has some that a card of `capability` can compile. The module's other
    /// kernels are left out, since they would take long to compile.
    fn own_ptx(&self, capability: ComputeCapability) -> Result<Option<String>, Error> {
        let source = self.manifest.source.as_ref();
        let image = source.map(|source| self.read(source)).transpose()?;
        let module = image.and_then(|image| fat_binary::ptx(&image, capability));
        let kernel = &self.launch().kernel;
        Ok(module.map(|module| ptx::cut_out(&String::from_utf8_lossy(&module), kernel)))
    }

    fn read(&self, content: &Content) -> Result<Vec<u8>, Error> {
        content.read(&self.path)
    }
}

/// The codelet at `path`, or those in that folder by name.
///
/// # Errors
/// If there is none, or as [`Codelet::open`].
pub fn find(path: &Path) -> Result<Vec<Codelet>, Error> {
    match within(path).as_slice() {
        [] => Ok(vec![Codelet::open(path)?]),
        paths => paths.iter().map(|path| Codelet::open(path)).collect(),
    }
}

/// Reads every piece of `codelets`, and a shared file once. It needs no GPU.
///
/// # Errors
/// Names a piece that is missing or damaged.
pub fn verify(codelets: &[Codelet]) -> Result<(), Error> {
    let mut seen = HashSet::new();
    codelets.iter().try_for_each(|codelet| {
        let (folder, mut unread) = (codelet.path(), codelet.manifest.stored_pieces());
        unread.retain(|&piece| seen.insert((piece, pieces::file_id(folder, piece.0))));
        let read = |(name, bytes)| pieces::read(folder, name, bytes).map(drop);
        unread.into_par_iter().try_for_each(read)
    })
}

fn has_extension(path: &Path) -> bool {
    path.extension() == Some(EXTENSION.as_ref())
}

fn within(folder: &Path) -> Vec<PathBuf> {
    files_in(folder, EXTENSION)
}

/// In the order of their names.
fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    paths.sort();
    paths
}
