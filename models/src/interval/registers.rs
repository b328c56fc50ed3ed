//! A sub-core's register file: two banks, each of which reads one operand of a warp a cycle.
//!
//! `scripts/interval/register_banks.py` shows it: instructions with three operands that the last
//! one did not read issue every 1.5 cycles, on any mix of pipes.

const BANKS: usize = 2;
/// How far the reads may fall behind the issue before they hold it up.
const BUFFERED_CYCLES: f32 = 1.0;

#[derive(Debug, Default)]
pub(super) struct RegisterFile<'a> {
    /// The compiler keeps the last instruction's operands in the reuse cache.
    last_reads: &'a [u8],
    backlog_cycles: [f32; BANKS],
}

impl<'a> RegisterFile<'a> {
    /// The cycles for which an instruction holds a scheduler that always has another to issue.
    pub(super) fn issue_cycles(&mut self, reads: &'a [u8]) -> f32 {
        for (place, register) in reads.iter().enumerate() {
            if !self.last_reads.contains(register) && !reads[..place].contains(register) {
                self.backlog_cycles[usize::from(*register) % BANKS] += 1.0;
            }
        }
        self.last_reads = reads;
        let longest = self.backlog_cycles.into_iter().fold(0.0, f32::max);
        let cycles = (longest - BUFFERED_CYCLES).max(1.0);
        self.backlog_cycles = self.backlog_cycles.map(|left| (left - cycles).max(0.0));
        cycles
    }
}
