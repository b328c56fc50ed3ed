//! Runs an unmodified application with and without its tuned shapes.

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use foresight_jobs::process::{Job, ProcessError};
use foresight_runners::unitsight::reshape::{Change, KernelTotal, Reshaper};

use super::error::TuningError;
use super::output::Changes;
use super::shapes::{CUBINS_FOLDER, Rule, Shapes};

pub(super) const RUNS_FOLDER: &str = "runs";
/// The share of a run that is worth a change to its source.
const LEAST_GAIN: f64 = 0.01;

/// One figure from the application as it is, and from the application with the tuned shapes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair<T> {
    /// As it is.
    pub original: T,
    /// With the shapes.
    pub tuned: T,
}

/// What tuned shapes do to an application.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gain {
    /// Whole runs. The original has nothing injected, so the cost of applying counts against it.
    pub wall_s: Vec<Pair<f64>>,
    /// The sum of all kernels' times, in one more run of each.
    pub kernels_s: Pair<f64>,
    /// All that one run makes.
    pub launches: u64,
    /// Those that the GPU ran in a tuned shape.
    pub tuned_launches: u64,
    /// Which shapes were not applied, or only in part.
    pub warnings: Vec<String>,
    /// The first line of standard output that tuning changes, in a word that is the same in every run
    /// of the original and is no time.
    pub changed_line: Option<Pair<String>>,
    /// The first in which such a word changes, and was taken for a time.
    pub changed_time: Option<Pair<String>>,
}

/// Whether a program's source should be given its tuned shapes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Worth {
    /// Every run was faster.
    Keeping,
    /// Only its kernels were. Noise or the cost of applying may hide that.
    Trying,
    /// Neither gains a hundredth of a run.
    Nothing,
}

impl Gain {
    /// By the times alone.
    pub fn worth(&self) -> Worth {
        let saved_s = |pair: &Pair<f64>| pair.original - pair.tuned;
        let (runs, kernels_s) = (|| self.wall_s.iter(), saved_s(&self.kernels_s));
        if runs().all(|run| saved_s(run) >= LEAST_GAIN * run.original) {
            Worth::Keeping
        } else if runs().any(|run| kernels_s >= LEAST_GAIN * run.original) {
            Worth::Trying
        } else {
            Worth::Nothing
        }
    }
}

impl Shapes {
    /// Runs `command` once each way to time its kernels, and then `runs` times each way, in
    /// alternation. Each run's output is kept in the folder `runs`, beside the shapes.
    ///
    /// # Errors
    /// If the application fails, or launches nothing that was tuned, or a shape cannot be applied.
    pub fn measure(
        &self,
        command: &[OsString],
        runs: NonZeroUsize,
        progress: &dyn Fn(&str),
    ) -> Result<Gain, TuningError> {
        let changes: Vec<_> = self.rules().iter().map(|rule| self.change(rule)).collect();
        let watcher = Reshaper::new(&[]).map_err(TuningError::no_verdict)?;
        let reshaper = Reshaper::new(&changes).map_err(TuningError::no_verdict)?;
        let folder = self.folder().join(RUNS_FOLDER);
        fs::create_dir_all(&folder).map_err(TuningError::file(&folder))?;
        let mut outputs = Vec::new();
        let mut run_pair = |original: Job, tuned: Job| {
            let number = outputs.len();
            let output = |arm| folder.join(format!("{arm}-{number}.out"));
            let files = Pair {
                original: output("original"),
                tuned: output("tuned"),
            };
            let original = wall_s(original, &files.original, "the application")?;
            let tuned = wall_s(
                tuned,
                &files.tuned,
                "with the tuned shapes, the application",
            )?;
            if let Some(problem) = reshaper.problem().or_else(|| watcher.problem()) {
                let problem = format!("the shapes could not be applied: {problem}");
                return Err(TuningError::Application(problem));
            }
            outputs.push(files);
            Ok(Pair { original, tuned })
        };

        progress("timing the kernels, once each way");
        run_pair(watcher.traced_job(command), reshaper.traced_job(command))?;
        let (before, after) = (watcher.kernel_totals(), reshaper.kernel_totals());
        let (tuned_launches, warnings) = self.count_tuned(&before, &after)?;
        let mut walls = Vec::new();
        for run in 1..=runs.get() {
            let pair = run_pair(plain_job(command), reshaper.job(command))?;
            let Pair { original, tuned } = pair;
            progress(&format!(
                "run {run} of {runs}: {original:.3} s, and tuned {tuned:.3} s"
            ));
            walls.push(pair);
        }
        let seconds = |totals: &[KernelTotal]| totals.iter().map(|t| t.time_ns as f64 / 1e9).sum();
        let changes = printed_changes(&outputs)?;
        Ok(Gain {
            wall_s: walls,
            kernels_s: Pair {
                original: seconds(&before),
                tuned: seconds(&after),
            },
            launches: after.iter().map(|total| total.launches).sum(),
            tuned_launches,
            warnings,
            changed_line: changes.result,
            changed_time: changes.time,
        })
    }

    fn change<'a>(&self, rule: &'a Rule) -> Change<'a> {
        let cubins = self.folder().join(CUBINS_FOLDER);
        Change {
            kernel: &rule.kernel,
            from: rule.from.shape(),
            to: rule.to.shape(),
            carve_out_percent: rule.to.carve_out_percent,
            cubin: rule.cubin.as_ref().map(|name| cubins.join(name)),
        }
    }

    /// How many launches ran tuned, by the GPU's own records, and what was not applied.
    fn count_tuned(
        &self,
        before: &[KernelTotal],
        after: &[KernelTotal],
    ) -> Result<(u64, Vec<String>), TuningError> {
        let (mut tuned_launches, mut warnings) = (0, Vec::new());
        for Rule {
            kernel,
            from,
            to,
            cubin,
        } in self.rules()
        {
            let count = |totals: &[KernelTotal], grid, block| -> u64 {
                let is_it =
                    |t: &&KernelTotal| (&t.kernel, t.grid, t.block) == (kernel, grid, block);
                totals
                    .iter()
                    .filter(is_it)
                    .map(|total| total.launches)
                    .sum()
            };
            let (wanted, made) = (
                count(before, from.grid, from.block),
                count(after, to.grid, to.block),
            );
            tuned_launches += wanted.min(made);
            let kernel = foresight_models::profile::demangle(kernel);
            if wanted == 0 {
                warnings.push(format!("{kernel} was not launched as it was recorded"));
            } else if made < wanted {
                warnings.push(format!(
                    "only {made} of the {wanted} launches of {kernel} took the tuned shape; a graph that is built node by node keeps its own"
                ));
            }
            if let Some(limit) = to.max_registers.filter(|_| cubin.is_none()) {
                warnings.push(format!(
                    "{kernel} keeps its registers, since it uses its module's variables: build it with __maxnreg__({limit})"
                ));
            }
        }
        if tuned_launches == 0 {
            return Err(TuningError::Application(format!(
                "no launch ran in a tuned shape: give the program and the input that were recorded ({})",
                warnings.first().map_or("", String::as_str)
            )));
        }
        Ok((tuned_launches, warnings))
    }
}

pub(super) fn plain_job(command: &[OsString]) -> Job {
    let (program, arguments) = command.split_first().unzip();
    Job::new(program.cloned().unwrap_or_default()).args(arguments.unwrap_or(&[]))
}

pub(super) fn wall_s(job: Job, output: &Path, who: &str) -> Result<f64, TuningError> {
    let job = job.stdout_to(output).log_to(output.with_extension("err"));
    match job.succeed() {
        Ok(usage) => Ok(usage.wall.as_secs_f64()),
        Err(error @ ProcessError::Failed { .. }) => Err(TuningError::Application(format!(
            "{who} {error}; its output is in {}",
            output.display()
        ))),
        Err(error) => Err(error.into()),
    }
}

fn printed_changes(outputs: &[Pair<PathBuf>]) -> Result<Changes, TuningError> {
    let read = |path: &PathBuf| {
        let bytes = fs::read(path).map_err(TuningError::file(path))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let read_all = |arm: fn(&Pair<PathBuf>) -> &PathBuf| -> Result<Vec<_>, TuningError> {
        outputs.iter().map(arm).map(read).collect()
    };
    let (originals, tuned) = (
        read_all(|pair| &pair.original)?,
        read_all(|pair| &pair.tuned)?,
    );
    Ok(Changes::of(&originals, &tuned))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worth(walls_s: &[[f64; 2]], kernels_s: [f64; 2]) -> Worth {
        let pair = |[original, tuned]: [f64; 2]| Pair { original, tuned };
        let gain = Gain {
            wall_s: walls_s.iter().copied().map(pair).collect(),
            kernels_s: pair(kernels_s),
            launches: 1,
            tuned_launches: 1,
            warnings: Vec::new(),
            changed_line: None,
            changed_time: None,
        };
        gain.worth()
    }

    #[test]
    fn shapes_are_worth_keeping_only_if_every_run_gains_or_else_the_kernels_do() {
        let (faster, slower) = ([2.0, 1.9], [2.0, 2.05]);
        assert_eq!(worth(&[faster, faster], [1.0, 0.9]), Worth::Keeping);
        assert_eq!(worth(&[faster, slower], [1.0, 0.9]), Worth::Trying);
        assert_eq!(worth(&[slower, slower], [0.241, 0.238]), Worth::Nothing);
        assert_eq!(worth(&[[2.0, 1.99]], [1.0, 1.1]), Worth::Nothing);
    }
}
