//! What the papers say, and how our tests of it differ from theirs.

use super::claim::{Claim, DesignGain, Ours, Unit, Verdict};
use super::figures::{self, Lead};
use crate::Validation;
use crate::summary::Group;
use crate::summary::peer_speed::SAMPLED;

const FORESIGHT_PERCENT: f64 = 8.3;
const BEST_BASELINE_PERCENT: f64 = 14.1;

/// Our means of the authors' per-job errors on each GPU whose jobs we have, and their number.
const PIPEWEAVE_BY_GPU: [(&str, f64, u32); 5] = [
    ("a100-80gb", 1.6, 6),
    ("h100", 9.8, 6),
    ("h20", 4.2, 4),
    ("h200", 15.9, 2),
    ("rtx6000ada", 15.3, 4),
];

/// Judges every claim. `run` is to be of all the embedded data, with every built-in model: that is
/// what the claims' differences describe.
pub fn claims(run: &Validation, study: DesignGain) -> Vec<Claim> {
    [foresight(run, study), simulators(run), pipeweave(run)].concat()
}

/// A model, and where its figures were published.
#[derive(Clone, Copy)]
struct Paper(&'static str, &'static str);

impl Paper {
    fn claim(
        self,
        what: &str,
        published: f64,
        unit: Unit,
        ours: Option<Ours>,
        difference: &'static str,
    ) -> Claim {
        Claim {
            model: self.0,
            what: what.into(),
            published,
            unit,
            verdict: Verdict::of(unit, published, ours.as_ref().map(|ours| ours.value)),
            ours,
            difference,
            source: self.1,
        }
    }

    fn error(
        self,
        what: &str,
        published: f64,
        ours: Option<Ours>,
        difference: &'static str,
    ) -> Claim {
        self.claim(what, published, Unit::Percent, ours, difference)
    }

    /// An error that we cannot test, with `beside` for orientation.
    fn untested(
        self,
        what: &str,
        published: f64,
        beside: Option<Ours>,
        difference: &'static str,
    ) -> Claim {
        Claim {
            verdict: Verdict::NotTested,
            ..self.error(what, published, beside, difference)
        }
    }

    /// The claim in a baseline's error is how far ForeSight's is below it.
    fn baseline(self, what: &str, lead: Option<Lead>, difference: &'static str) -> Claim {
        let (ours, share) = lead.unzip();
        Claim {
            verdict: Verdict::of(
                Unit::Percent,
                FORESIGHT_PERCENT / BEST_BASELINE_PERCENT,
                share,
            ),
            ..self.error(what, BEST_BASELINE_PERCENT, ours, difference)
        }
    }
}

fn foresight(run: &Validation, study: DesignGain) -> Vec<Claim> {
    let paper = Paper("ForeSight", "Wang et al., arXiv 2611.13762, abstract");
    vec![
        paper.error(
            "kernel MAPE on nine GPUs",
            FORESIGHT_PERCENT,
            figures::mean_of_the_nine(run),
            "The abstract names neither the workloads nor the nine. Ours are HeCBench, library operators and our own \
             kernels, profiled on Hopper and predicted for Volta to Hopper. Seven GPUs' times are published by others, \
             and for three of them only the operator is the same.",
        ),
        paper.baseline(
            "best baseline, of those that read profiles",
            figures::lead(run.summary.mean.as_ref(), ["roofline", "bottleneck"]),
            "The abstract does not name its baselines. Ours is the better of two simple ones, on the cases of the row above.",
        ),
        paper.baseline(
            "best baseline, of those that read traces",
            figures::lead(core_set(run), ["interval", "gcom"]),
            "Our interval model or GCoM, whichever comes nearer, on samples of the core set's launches on eight GPUs.",
        ),
        paper.error(
            "vLLM end to end, from a profiled run",
            2.0,
            figures::whole_runs(run),
            "The abstract names no model or GPU. Ours is vLLM 0.20 with Llama-3-8B in BF16 and FP8, and a mixture of experts. \
             It is profiled and timed on the H200, and predicted for the H100 and for partitions.",
        ),
        paper.error(
            "vLLM end to end, from the model's dimensions",
            2.0,
            figures::llm_jobs(run, |job| job.origin() == "llm-inference-bench"),
            "Real vLLM times, published by LLM-Inference-Bench for 7B and 8B models on the A100, H100 and GH200. We have \
             no profile of those runs, so this is a harder task than a prediction from one.",
        ),
        paper.claim(
            "speed over Accel-Sim",
            49.0,
            Unit::Times,
            figures::speed_over(run, "accel-sim"),
            "The abstract does not say what its ratio counts. Ours is of Accel-Sim 1 on small launches of our own kernels, \
             and grows with their length.",
        ),
        paper.claim(
            "speed over Accel-Sim, when that samples",
            49.0,
            Unit::Times,
            figures::speed_over(run, &format!("accel-sim{SAMPLED}")),
            "Ours is of the core set, where Accel-Sim runs a few waves of each launch on a few SMs.",
        ),
        paper.claim(
            "performance/cost of a design from the H20",
            study.published,
            Unit::Times,
            figures::gain(study),
            "The abstract gives neither the job nor the costs. Ours are a batch of Llama-3-8B and our own cost model, \
             whose assumptions decide the ratio. No such chip exists to check it on.",
        ),
    ]
}

fn core_set(run: &Validation) -> Option<&Group> {
    Some(&run.summary.core_set.as_ref()?.mean)
}

fn simulators(run: &Validation) -> Vec<Claim> {
    const PUBLISHED_PERCENT: f64 = 15.0;
    let paper = Paper(
        "Accel-Sim 1",
        "Khairy et al., ISCA 2020; accel-sim.github.io, qv100-cycles.html",
    );
    let against_hardware = |model| figures::in_group(core_set(run), model);
    let recomputed = figures::authors_table();
    // It was published as a whole number.
    let rounded = recomputed.as_ref().map(|ours| ours.value.round());
    vec![
        Claim {
            verdict: Verdict::of(Unit::Percent, PUBLISHED_PERCENT, rounded),
            ..paper.error(
                "MAPE against a Quadro V100",
                PUBLISHED_PERCENT,
                recomputed,
                "Worked out again from the authors' own cycles, simulated and measured. Nothing was run here.",
            )
        },
        paper.untested(
            "the same, on the runs that we have profiles of",
            PUBLISHED_PERCENT,
            figures::beside_authors(run),
            "Theirs on these runs is our mean of those rows of the authors' table, with their tuned configuration and traces of the V100's own \
             code. Beside it is ForeSight on the very same programs, from profiles of an H200, with nothing fitted to them.",
        ),
        paper.error(
            "MAPE against other hardware",
            PUBLISHED_PERCENT,
            against_hardware("accel-sim"),
            "Ours is of samples of the core set on eight GPUs, with configurations derived from the authors', and Hopper's \
             instructions run as Ampere's.",
        ),
        Paper("Accel-Sim 2", "Pan et al., arXiv 2608.22602, as Accel-Sim's README gives it").untested(
            "MAPE against an H100",
            13.4,
            None,
            "Theirs is of over 34,000 kernels. This version was not run here.",
        ),
        Paper("GCoM", "Lee et al., ISCA 2022, abstract").error(
            "MAPE against Accel-Sim",
            10.0,
            figures::gcom_against_accel_sim(),
            "Theirs is an RTX 2060 configuration. Ours are derived from it for nine GPUs, with Hopper's instructions run as \
             Turing's, and our own choice of the representative warp, since theirs is not published.",
        ),
        Paper("GCoM", "AMALI's authors, ISCA 2025, doi:10.1145/3695053.3731064").untested(
            "MAPE on LLM kernels, as a rival found it",
            127.56,
            against_hardware("gcom"),
            "Theirs is of LLM kernels on an A100, of which we have no traces. Ours is of the core set.",
        ),
    ]
}

fn pipeweave(run: &Validation) -> Vec<Claim> {
    let paper = Paper("PipeWeave", "Zhang et al., arXiv 2601.14910, abstract");
    let data = Paper(
        "PipeWeave",
        "our means of e2e/pipeweave_comparison.csv in github.com/zksainx/pipeweave, revision 55e03178",
    );
    let their_jobs = |gpu: Option<&str>| {
        figures::llm_jobs(run, |job| {
            job.origin().starts_with("pipeweave") && gpu.is_none_or(|gpu| job.key.gpu == gpu)
        })
    };
    let mut claims = vec![
        paper.untested(
            "kernel MAPE on 11 GPUs",
            6.1,
            figures::on_set(run, "fp8gemm"),
            "PipeWeave was not run here. Beside it is ForeSight on its FP8 GEMMs on the H200 and H20, from our \
             profiles of another library.",
        ),
        paper.untested(
            "LLM serving end to end on 11 GPUs",
            8.5,
            their_jobs(None),
            "PipeWeave was not run here. Beside it is ForeSight on its jobs, of one to eight cards, on five kinds of GPU.",
        ),
    ];
    claims.extend(PIPEWEAVE_BY_GPU.map(|(gpu, percent, jobs)| {
        data.untested(
            &format!("end to end on {gpu}, {jobs} jobs"),
            percent,
            their_jobs(Some(gpu)),
            "Ours is of all its published jobs on this GPU, which may be more.",
        )
    }));
    claims
}
