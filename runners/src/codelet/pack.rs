//! Turns captured launches into codelets, and compresses each piece once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use foresight_models::timeline::function;
use rayon::prelude::*;

use super::journal::Captured;
use super::{Codelet, EXTENSION, Error, Tolerance, pieces};
use crate::code::fat_binary;

const MAX_NAME_CHARS: usize = 48;

pub(super) struct Packer<'a> {
    /// Holds each piece so far, and a codelet until it is whole.
    scratch: &'a Path,
    /// Each piece's name, by its spool and its offset there.
    names: HashMap<PathBuf, HashMap<String, String>>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(scratch: &'a Path) -> Self {
        Self {
            scratch,
            names: HashMap::new(),
        }
    }

    /// Writes `out/NUMBER-KERNEL.codelet`.
    pub(super) fn pack(
        &mut self,
        launch: &Captured,
        tolerance: Option<Tolerance>,
        out: &Path,
        number: &str,
    ) -> Result<Codelet, Error> {
        let mut manifest = launch.manifest.clone();
        let (scratch, names) = (
            self.scratch,
            self.names.entry(launch.spool.clone()).or_default(),
        );
        let spool = File::open(&launch.spool).map_err(Error::file(&launch.spool))?;
        let compress = |(offset, bytes): (&str, usize)| {
            let mut piece = vec![0; bytes];
            spool.read_exact_at(&mut piece, offset.parse().map_err(io::Error::other)?)?;
            Ok((offset.to_owned(), pieces::write(scratch, &piece)?))
        };
        let new = manifest
            .stored_pieces()
            .into_par_iter()
            .filter(|(offset, _)| !names.contains_key(*offset));
        let new: io::Result<Vec<_>> = new.map(compress).collect();
        names.extend(new.map_err(Error::file(out))?);
        manifest.rename_pieces(|offset| names[offset].clone());

        if let Some(source) = &manifest.source {
            let image = source.read(scratch)?;
            manifest.has_ptx = fat_binary::ptx(&image, manifest.card.compute_capability).is_some();
        }
        manifest.tolerance = tolerance;
        let name = format!(
            "{number}-{}.{EXTENSION}",
            short_name(&manifest.launch.kernel)
        );
        let (draft, path) = (scratch.join(&name), out.join(&name));
        let share = |(piece, _)| pieces::share(scratch, &draft, piece);
        (fs::create_dir(&draft)
            .and_then(|()| manifest.stored_pieces().into_iter().try_for_each(share)))
        .map_err(Error::file(&path))?;
        manifest.write(&draft)?;
        fs::rename(&draft, &path).map_err(Error::file(&path))?;
        Codelet::open(&path)
    }
}

/// A kernel's own name, without its result, namespaces and arguments. An OpenMP region of Clang's has
/// its function's, and its line.
pub fn source_name(kernel: &str) -> String {
    // It starts with its file's device and inode.
    let region = kernel.strip_prefix("__omp_offloading_");
    match region.and_then(|rest| rest.splitn(3, '_').nth(2)?.rsplit_once("_l")) {
        Some((parent, line)) => format!("{}, line {line}", function(parent)),
        None => function(kernel),
    }
}

/// That name as part of a file's.
fn short_name(kernel: &str) -> String {
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() {
            letter
        } else {
            '_'
        }
    };
    let name: String = source_name(kernel)
        .replace(", line ", "_l")
        .chars()
        .map(plain)
        .take(MAX_NAME_CHARS)
        .collect();
    match name.trim_matches('_') {
        "" => "kernel".into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_codelet_is_named_after_its_function_and_never_leaves_its_folder() {
        let kernels = [
            "_ZN2at6native12_GLOBAL__N_14fillIfEEvPT_",
            "__omp_offloading_fe01_2a_main_l12",
            "__omp_offloading_fe01_2a__Z4stepPf_l9",
            "../a.b/c",
            "..",
            "main$_omp_fn$0",
        ];
        assert_eq!(
            kernels.map(short_name),
            [
                "fill",
                "main_l12",
                "step_l9",
                "a_b_c",
                "kernel",
                "main__omp_fn_0"
            ]
        );
    }
}
