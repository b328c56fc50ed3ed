//! A kernel's resources and instructions in a cubin, from Volta to Blackwell.
//!
//! NVIDIA documents neither. The numbers here are those that `cuobjdump -elf` and `nvdisasm -hex`
//! show. An instruction has 128 bits, of which the lowest nine are its opcode.

use std::collections::{BTreeMap, HashMap};

use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Class, Code};

use super::elf::{Cubin, number};

/// `EM_CUDA`.
const MACHINE: usize = 190;
/// Attributes in `.nv.info`, each with a symbol's number and a value.
const REGISTERS: u8 = 0x2f;
const STACK_BYTES: u8 = 0x12;
const FRAME_BYTES: u8 = 0x11;
/// The format of an attribute that gives its own length.
const SIZED: u8 = 4;
/// From Hopper on, a linked kernel's section of shared memory includes the driver's part.
const RESERVED_SHARED_BYTES: usize = 1024;

/// An ELF file's type, before it is linked.
const RELOCATABLE: u8 = 1;

const NOP: u128 = 0x118;
const CALL: u128 = 0x144;
const BRANCH: u128 = 0x147;
/// Loops that lie deeper are seldom where the time goes.
const MAX_DEPTH: i32 = 4;

/// One that was cut short is none.
pub(super) fn is_cubin(image: &[u8]) -> bool {
    let end =
        || number(image, 0x28, 8)?.checked_add(number(image, 0x3a, 2)? * number(image, 0x3c, 2)?);
    number(image, 0x12, 2) == Some(MACHINE) && end().is_some_and(|end| end <= image.len())
}

pub(super) fn read(cubin: Cubin<'_>, kernel: &str) -> Option<Code> {
    // Version 8 of the ABI moved it.
    let sm = number(cubin.0, 0x30 + usize::from(number(cubin.0, 8, 1)? >= 8), 1)? as u32;
    let architecture = ComputeCapability::new(sm / 10, sm % 10);
    let symbol = cubin.symbol_number(kernel)?;
    let attribute = |id| attribute(cubin.section(".nv.info")?, id, symbol);
    let shared_bytes = cubin.section_bytes(&format!(".nv.shared.{kernel}"));
    let is_linked = cubin.0.get(16) != Some(&RELOCATABLE);
    let reserved_bytes = RESERVED_SHARED_BYTES * usize::from(architecture.major >= 9 && is_linked);
    // It is all ones where a kernel's calls cannot be followed.
    let stack_bytes = attribute(STACK_BYTES).filter(|&bytes| bytes != u32::MAX);
    let mut code = Code::new(
        architecture,
        attribute(REGISTERS)?,
        stack_bytes.or(attribute(FRAME_BYTES)).unwrap_or(0),
        shared_bytes.unwrap_or(0).saturating_sub(reserved_bytes) as u32,
    );
    code.mix = mix(cubin.section(&format!(".text.{kernel}"))?, architecture);
    (architecture.major >= 7).then_some(code)
}

fn attribute(mut info: &[u8], id: u8, symbol: usize) -> Option<u32> {
    loop {
        let (&[format, found, ..], rest) = info.split_first_chunk::<4>()?;
        let bytes = number(info, 2, 2)? * usize::from(format == SIZED);
        if (found, bytes, number(rest, 0, 4)) == (id, 8, Some(symbol)) {
            return Some(number(rest, 4, 4)? as u32);
        }
        info = rest.get(bytes..)?;
    }
}

fn mix(text: &[u8], architecture: ComputeCapability) -> BTreeMap<Class, f64> {
    let instructions = || (text.as_chunks().0.iter()).map(|&bytes| u128::from_le_bytes(bytes));
    let pairs = [NOP].into_iter().chain(instructions()).zip(instructions());
    let loops = pairs.enumerate().filter_map(|(end, (before, bits))| {
        let start = (end + 1).checked_sub(loop_length(before, bits, architecture)?)?;
        Some((start, end))
    });
    // Several branches to one place are one loop, which ends at the last.
    let mut steps = vec![0; text.len() / 16 + 1];
    for (start, end) in loops.collect::<HashMap<_, _>>() {
        steps[start] += 1;
        steps[end + 1] -= 1;
    }
    let (mut mix, mut depth) = (BTreeMap::new(), 0);
    for (bits, step) in instructions().zip(steps) {
        depth += step;
        if bits & 0x1ff != NOP {
            *mix.entry(class(bits)).or_default() += Code::LOOP_TRIPS.powi(depth.min(MAX_DEPTH));
        }
    }
    mix
}

/// The instructions of the loop that this one closes. A branch back with no condition only returns
/// from a rare path that was moved out of the way, unless a conditional call comes `before` it: Ampere's
/// code leaves a long loop so.
fn loop_length(before: u128, bits: u128, architecture: ComputeCapability) -> Option<usize> {
    // Predicate 7 is always true. Blackwell's branches may have a uniform one.
    let has_condition =
        |bits: u128| bits >> 12 & 0xf != 7 || bits >> 87 & 7 != 7 || bits >> 91 & 1 == 1;
    let is_conditional = has_condition(bits) || before & 0x1ff == CALL && has_condition(before);
    let words = match architecture.major {
        ..9 => i64::from((bits >> 32) as i32 >> 2),
        _ => i64::from((bits >> 34) as i32) << 8 | i64::from((bits >> 16) as u8),
    };
    (bits & 0x1ff == BRANCH && is_conditional && words < 0).then_some((-words / 4) as usize)
}

fn class(bits: u128) -> Class {
    match bits & 0x1ff {
        // FMUL, FADD, FFMA
        0x020..=0x023 => Class::Fp32,
        // IMAD, IDP
        0x024..=0x027 => Class::Imad,
        // DMUL, DADD, DSETP, DFMA
        0x028..=0x02b => Class::Fp64,
        // HADD2, HFMA2, HMUL2, HSET2, HSETP2
        0x030..=0x034 => Class::Fp16,
        // IMMA, HMMA, BMMA, DMMA, and the same of a warpgroup
        0x037 | 0x03c | 0x03d | 0x03f | 0x1f0..=0x1f3 => Class::Tensor,
        // LDSM, STSM, LDS, STS, SHFL, ATOMS
        0x03b | 0x044 | 0x184 | 0x188 | 0x189 | 0x18c | 0x18d => Class::Shared,
        0x000..=0x07f => Class::Alu,
        // FLO, BREV, FCHK, F2F, F2I, I2F, FRND, MUFU, POPC
        0x100..=0x109 => Class::Sfu,
        // F2F, F2I, I2F, FRND
        0x110..=0x113 => Class::Convert64,
        // LDC
        0x182 => Class::Constant,
        // LDL, STL
        0x183 => Class::LocalLoad,
        0x187 => Class::LocalStore,
        // TEX and its kin, LD, LDG, ST, STG, ATOM, RED, ATOMG, LDGSTS
        0x160..=0x16f | 0x180 | 0x181 | 0x185 | 0x186 | 0x18a | 0x18b | 0x18e => Class::Global,
        0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 | 0x1ae => Class::Global,
        _ => Class::Other,
    }
}
