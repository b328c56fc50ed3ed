//! Which recorded profile stands in for each operator, and the rate that it gives on a GPU.

use super::LlmError;
use crate::foresight::{ForeSight, Variant};
use crate::gpu::{Gpu, Parameters};
use crate::model::{Evidence, Model, Predictor, Profiled, Target};
use crate::profile::{Counters, Launch, Metric};
use crate::work::Work;

/// A kind of work in a forward pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// The arithmetic of the projections and the LM head.
    Gemm,
    /// Reading their operands, which is what a skinny GEMM waits for.
    Weights,
    /// The arithmetic of attention.
    Attention,
    /// Reading the KV cache in decode attention.
    KvCache,
    /// RMS norms, with their residual adds.
    Norm,
    /// The MLP's activation, the rotary embedding and the store to the KV cache.
    Pointwise,
    /// The softmax over the vocabulary.
    Sampling,
}

pub(super) const OPERATORS: usize = STAND_INS.len();

/// The counted work by which a profile is rescaled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Measure {
    /// At the clock of a steady load.
    TensorFlops,
    DramBytes,
    /// DRAM bytes, with the profile's writes turned into reads: the operator writes next to nothing.
    ReadBytes,
}

/// In vLLM's prefills on an H100 and an H200, the GEMMs take 1.03 to 1.17 times as long for each
/// FLOP as in this profile, which is of one launch on a cool card. Longer prefills are slower.
const STEADY_SLOWDOWN: f64 = 1.15;

/// Kernels of vLLM's prefill of Llama-3-8B: its widest GEMM, its norm and its activation.
const GEMM: &str = "nvjet_sm90_tst_192x192_64x4_2x1_v_bz_coopB_TNN";
const NORM: &str = "triton_red_fused__to_copy_add_mean_mul_pow_rsqrt_2";
const ACTIVATION: &str = "triton_poi_fused_mul_silu_slice_1";
/// A workload that only DRAM limits, on any card.
const STREAM: &str = "add-32768x1600";

/// Each operator's kernel or workload, in the order of [`Operator`]. After a change here, `validate` gives the
/// new [`HostCosts::FITTED`](super::HostCosts::FITTED).
///
/// On each card vLLM has other kernels for attention and skinny GEMMs, cut to fit its SMs, which no
/// profile of another card's shows. They multiply at the speed of a large GEMM, and read at that of a stream.
const STAND_INS: [(Operator, &str, Measure); 7] = [
    (Operator::Gemm, GEMM, Measure::TensorFlops),
    (Operator::Weights, STREAM, Measure::ReadBytes),
    (Operator::Attention, GEMM, Measure::TensorFlops),
    (Operator::KvCache, STREAM, Measure::ReadBytes),
    (Operator::Norm, NORM, Measure::DramBytes),
    (Operator::Pointwise, ACTIVATION, Measure::DramBytes),
    (Operator::Sampling, ACTIVATION, Measure::DramBytes),
];

impl Operator {
    /// Every operator, with the kernel or workload whose profile stands in for it.
    pub fn stand_ins() -> impl Iterator<Item = (Self, &'static str)> {
        STAND_INS
            .iter()
            .map(|&(operator, workload, _)| (operator, workload))
    }

    /// As the `part` column gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gemm => "products",
            Self::Weights => "reading weights",
            Self::Attention => "attention",
            Self::KvCache => "reading the KV cache",
            Self::Norm => "norms",
            Self::Pointwise => "pointwise",
            Self::Sampling => "sampling",
        }
    }
}

/// One profile for each [`Operator`].
#[derive(Debug, Clone)]
pub struct Library(Vec<StandIn>);

#[derive(Debug, Clone)]
struct StandIn {
    workload: &'static str,
    launch: Launch,
    source: Gpu,
    /// In the operator's [`Measure`].
    work: f64,
}

fn failed(workload: &'static str, problem: impl ToString) -> LlmError {
    LlmError::Library {
        workload,
        problem: problem.to_string(),
    }
}

impl Library {
    /// Takes each operator's profile from `find`, which is given the name of vLLM's kernel or of a workload.
    ///
    /// # Errors
    /// If a profile is missing, or does none of the work that it is to stand for.
    pub fn new<'a>(find: impl Fn(&str) -> Option<Profiled<'a>>) -> Result<Self, LlmError> {
        let stand_in = |&(_, workload, measure): &(Operator, &'static str, Measure)| {
            let profiled = find(workload).ok_or_else(|| failed(workload, "it is missing"))?;
            let counted = Work::of(profiled).map_err(|refusal| failed(workload, refusal))?;
            let work = match measure {
                Measure::TensorFlops => counted.tensor.operations(),
                Measure::DramBytes | Measure::ReadBytes => {
                    (counted.dram_read_bytes + counted.dram_write_bytes).0
                }
            };
            if work <= 0.0 {
                return Err(failed(workload, "it does none of the operator's work"));
            }
            let mut launch = profiled.launch.clone();
            launch.counters.set(Metric::MemoryInUseBytes, 0.0);
            match measure {
                Measure::TensorFlops => {
                    // An engine serves in FP16 where there is no BF16, and as fast.
                    launch.counters.set(Metric::Bf16Ops, 0.0);
                    launch.counters.set(Metric::Fp16Ops, work);
                }
                Measure::DramBytes => {}
                Measure::ReadBytes => turn_writes_into_reads(&mut launch.counters),
            }
            Ok(StandIn {
                workload,
                launch,
                source: profiled.source.clone(),
                work,
            })
        };
        STAND_INS
            .iter()
            .map(stand_in)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Has ForeSight read every profile, once for any number of targets.
    ///
    /// # Errors
    /// If it refuses one.
    pub fn prepare(&self) -> Result<Operators<'_>, LlmError> {
        static MODEL: ForeSight = ForeSight::new(Variant::Full);
        let prepared = self
            .0
            .iter()
            .zip(STAND_INS)
            .map(|(stand_in, (.., measure))| {
                let predictor = MODEL.prepare(&Evidence {
                    steady_slowdown: (measure == Measure::TensorFlops).then_some(STEADY_SLOWDOWN),
                    ..Evidence::from_profile(&stand_in.launch, &stand_in.source)
                });
                Ok((
                    stand_in,
                    predictor.map_err(|refusal| failed(stand_in.workload, refusal))?,
                ))
            });
        prepared.collect::<Result<_, _>>().map(Operators)
    }
}

fn turn_writes_into_reads(counters: &mut Counters) {
    for (reads, writes) in [
        (Metric::DramReadBytes, Metric::DramWriteBytes),
        (Metric::PortReadBytes, Metric::PortWriteBytes),
        (Metric::L2ReadSectors, Metric::L2WriteSectors),
    ] {
        if let (Some(read), Some(written)) = (counters.get(reads), counters.get(writes)) {
            counters.set(reads, read + written);
            counters.set(writes, 0.0);
        }
    }
}

/// A [`Library`] that ForeSight has read.
pub struct Operators<'a>(Vec<(&'a StandIn, Box<dyn Predictor + 'a>)>);

impl Operators<'_> {
    /// How fast `target` does each kind of work.
    ///
    /// # Errors
    /// If an operator cannot run there.
    pub fn rates(&self, target: &Target) -> Result<Rates, LlmError> {
        let p = &target.gpu.parameters;
        let mut rates = Rates {
            operators: [Rate::default(); OPERATORS],
            parameters: *p,
            sm_cycle_ns: 1e3 / (f64::from(p.sm_count) * target.gpu.clock_mhz(target.clocks)),
        };
        for (rate, (stand_in, predictor)) in rates.operators.iter_mut().zip(&self.0) {
            let predicted = predictor
                .predict(target)
                .map_err(|refusal| failed(stand_in.workload, refusal))?;
            let (low_ns, high_ns) = predicted
                .interval_ns
                .unwrap_or((predicted.time_ns, predicted.time_ns));
            *rate = Rate {
                unit_ns: (predicted.time_ns - p.launch_overhead_ns) / stand_in.work,
                interval: (low_ns / predicted.time_ns, high_ns / predicted.time_ns),
                bottleneck: predicted.bottleneck,
            };
        }
        Ok(rates)
    }
}

/// How fast one GPU does each kind of work, as predicted.
#[derive(Debug, Clone, Copy)]
pub struct Rates {
    pub(super) operators: [Rate; OPERATORS],
    pub(super) parameters: Parameters,
    /// The time of one SM's cycle of work, when all SMs share the work.
    pub(super) sm_cycle_ns: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rate {
    /// The time of one FLOP or one byte.
    pub unit_ns: f64,
    /// The ends of ForeSight's interval, as factors on that.
    pub interval: (f64, f64),
    pub bottleneck: &'static str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stand_ins_are_in_the_order_of_the_operators() {
        for (index, (operator, _)) in Operator::stand_ins().enumerate() {
            assert_eq!(operator as usize, index);
        }
    }
}
