//! What to change in a program's source so that it keeps its tuned launches.

use foresight_models::profile::demangle;
use foresight_runners::codelet::source_name;

use super::evaluation::LaunchSettings;
use super::shapes::{Rule, Shapes};

impl Shapes {
    /// One line for each tuned launch, in CUDA's or OpenMP's words.
    pub fn source_changes(&self) -> impl Iterator<Item = String> {
        self.rules().iter().map(source_change)
    }
}

fn source_change(
    Rule {
        kernel, from, to, ..
    }: &Rule,
) -> String {
    // As Clang and GCC name a target region.
    let is_openmp = kernel.starts_with("__omp_offloading_") || kernel.contains("$_omp_fn$");
    let mut changes = Vec::new();
    if to.shape() != from.shape() {
        changes.push(match is_openmp {
            true => {
                let [teams, threads] = [to.grid, to.block].map(super::launches::threads);
                format!("give it num_teams({teams}) thread_limit({threads})")
            }
            false => format!(
                "launch with {} in place of {}",
                chevrons(to),
                chevrons(from)
            ),
        });
    }
    let carve_out =
        (to.carve_out_percent).filter(|_| to.carve_out_percent != from.carve_out_percent);
    changes.extend(carve_out.map(|percent| match is_openmp {
        true => format!("its carve-out was {percent}%, for which OpenMP has no clause"),
        false => format!("set cudaFuncAttributePreferredSharedMemoryCarveout to {percent}"),
    }));
    // nvcc refuses a kernel that has both.
    let limited = |limit| format!("declare it __maxnreg__({limit}), with no __launch_bounds__");
    changes.extend(to.max_registers.map(limited));
    // A template's arguments say which of its kernels is meant.
    let whole = demangle(kernel);
    let name = match whole.contains('<') {
        true => whole.to_string(),
        false => source_name(kernel),
    };
    format!("{name}: {}", changes.join("; "))
}

fn chevrons(launch: &LaunchSettings) -> String {
    let [grid, block] = [launch.grid, launch.block].map(|sides| match sides {
        [x, 1, 1] => x.to_string(),
        [x, y, z] => format!("dim3({x}, {y}, {z})"),
    });
    match launch.dynamic_shared_bytes {
        0 => format!("<<<{grid}, {block}>>>"),
        bytes => format!("<<<{grid}, {block}, {bytes}>>>"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_named_and_in_the_programs_own_language() {
        let from = LaunchSettings::new([8, 8, 1], [256, 1, 1]);
        let change = |kernel: &str, to| {
            source_change(&Rule {
                kernel: kernel.into(),
                from,
                to,
                cubin: None,
            })
        };
        let mut limited = from;
        limited.max_registers = Some(64);
        assert_eq!(
            change("_Z1kPf", limited),
            "k: declare it __maxnreg__(64), with no __launch_bounds__"
        );
        let mut narrow = LaunchSettings::new([16, 8, 1], [128, 1, 1]);
        let mut carved = narrow;
        carved.carve_out_percent = Some(0);
        assert_eq!(
            change("__omp_offloading_fe_1__Z4stepPf_l9", carved),
            "step, line 9: give it num_teams(128) thread_limit(128); its carve-out was 0%, for which OpenMP has no clause"
        );
        narrow.dynamic_shared_bytes = 512;
        assert_eq!(
            change("k", narrow),
            "k: launch with <<<dim3(16, 8, 1), 128, 512>>> in place of <<<dim3(8, 8, 1), 256>>>"
        );
    }
}
