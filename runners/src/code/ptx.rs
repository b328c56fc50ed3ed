//! One kernel's PTX, and its machine code for any architecture.

use foresight_cuda::{CudaError, nvrtc};
use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::Code;

use super::elf::Cubin;
use super::sass;

/// The kernel that a line begins.
fn entry(line: &str) -> Option<&str> {
    let mut words = line.split([' ', '\t', '(']).filter(|word| !word.is_empty());
    let is_linkage = |word: &&str| [".visible", ".weak"].contains(word);
    (words.find(|word| !is_linkage(word))? == ".entry").then(|| words.next())?
}

pub(super) fn entries(module: &str) -> impl Iterator<Item = &str> {
    module.lines().filter_map(entry)
}

/// `module` without its other kernels, and without what only a debugger reads.
pub(crate) fn cut_out(module: &str, kernel: &str) -> String {
    let mut kept = String::new();
    // In a block that is left out: the braces that are open, once one has been.
    let mut skipping: Option<Option<usize>> = None;
    for line in module.lines() {
        let line = line.split("//").next().unwrap_or_default().trim();
        if entry(line).is_some_and(|name| name != kernel) || line.starts_with(".section") {
            skipping = Some(None);
        }
        let Some(open) = &mut skipping else {
            let is_dropped = |word: &str| [".loc", ".file"].contains(&word);
            if !line.split_whitespace().next().is_none_or(is_dropped) {
                kept.extend([line, "\n"]);
            }
            continue;
        };
        let [opened, closed] = ['{', '}'].map(|brace| line.matches(brace).count());
        if opened + closed > 0 {
            *open = Some((open.unwrap_or(0) + opened).saturating_sub(closed));
        }
        // A kernel may also be declared, with no body.
        if *open == Some(0) || open.is_none() && line.ends_with(';') {
            skipping = None;
        }
    }
    kept
}

/// A kernel that has been [cut out](cut_out), without the launch bounds that would overrule a limit on
/// its registers.
pub(crate) fn without_bounds(ptx: &str) -> String {
    const BOUNDS: [&str; 3] = [".maxntid", ".minnctapersm", ".maxnreg"];
    let is_bound =
        |line: &&str| BOUNDS.iter().any(|word| line.starts_with(word)) && !line.contains('{');
    let kept = ptx.lines().filter(|line| !is_bound(line));
    kept.flat_map(|line| [line, "\n"]).collect()
}

/// Whether `ptx` does more than declare `name`.
pub(crate) fn uses(ptx: &str, name: &str) -> bool {
    let words = ptx.split(|c: char| !(c.is_ascii_alphanumeric() || "_$%".contains(c)));
    words.filter(|word| *word == name).count() > 1
}

/// Compiles a kernel that has been [cut out](cut_out), whatever target it names: the PTX of one
/// source differs little between targets.
///
/// NVRTC takes only C++, so the PTX goes in as inline assembly, between two empty kernels.
pub(super) fn compile(
    ptx: &str,
    architecture: ComputeCapability,
    max_registers: Option<u32>,
) -> Result<Code, CudaError> {
    const HEADING: [&str; 3] = [".version", ".target", ".address_size"];
    let body = (ptx.lines()).filter(|line| !HEADING.iter().any(|word| line.starts_with(word)));
    let body = Vec::from_iter(body).join("\n");
    let source = format!(
        "__global__ void foresight_before() {{ \
            asm volatile(R\"ptx(ret; }}\n{body}\n.entry foresight_after() {{)ptx\"); }}"
    );
    let limit = Vec::from_iter(max_registers.map(|most| format!("--maxrregcount={most}")));
    let cubin = nvrtc::compile_with(&source, "the kernel's PTX", architecture, &limit, &[])?;
    let code = entries(ptx).find_map(|kernel| sass::read(Cubin(cubin.bytes()), kernel));
    code.ok_or_else(|| CudaError::Refused("the PTX holds no kernel".into()))
}
