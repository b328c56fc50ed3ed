//! The sections and symbols of a cubin, which is a 64-bit little-endian ELF file.

use std::collections::BTreeSet;
use std::ffi::CStr;

const SYMBOL_BYTES: usize = 24;
/// `STT_FUNC` and `STT_SECTION`.
const FUNCTION: usize = 2;
const SECTION: usize = 3;

/// A damaged file has no symbols.
#[derive(Clone, Copy)]
pub(crate) struct Cubin<'a>(pub &'a [u8]);

struct Symbol<'a> {
    name: &'a str,
    kind: usize,
    /// Zero for what the driver supplies, as it does `malloc`.
    section: usize,
    bytes: usize,
}

pub(crate) fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let digits = bytes.get(at..)?.get(..width)?.iter().rev();
    Some(digits.fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

fn text(table: &[u8], at: usize) -> Option<&str> {
    CStr::from_bytes_until_nul(table.get(at..)?)
        .ok()?
        .to_str()
        .ok()
}

impl<'a> Cubin<'a> {
    fn header(self, section: usize) -> Option<&'a [u8]> {
        let headers = self.0.get(number(self.0, 0x28, 8)?..)?;
        headers.get(section * number(self.0, 0x3a, 2)?..)
    }

    fn contents(self, section: usize) -> Option<&'a [u8]> {
        let header = self.header(section)?;
        self.0
            .get(number(header, 0x18, 8)?..)?
            .get(..number(header, 0x20, 8)?)
    }

    fn name(self, section: usize) -> Option<&'a str> {
        text(
            self.contents(number(self.0, 0x3e, 2)?)?,
            number(self.header(section)?, 0, 4)?,
        )
    }

    fn index(self, name: &str) -> Option<usize> {
        (0..number(self.0, 0x3c, 2)?).find(|&index| self.name(index) == Some(name))
    }

    pub(crate) fn section(self, name: &str) -> Option<&'a [u8]> {
        self.contents(self.index(name)?)
    }

    /// Also of one that has no bytes in the file.
    #[allow(dead_code, reason = "only `foresight` reads a kernel's resources")]
    pub(crate) fn section_bytes(self, name: &str) -> Option<usize> {
        number(self.header(self.index(name)?)?, 0x20, 8)
    }

    /// In the order of their numbers.
    fn symbols(self) -> impl Iterator<Item = Symbol<'a>> {
        let [table, names] =
            [".symtab", ".strtab"].map(|name| self.section(name).unwrap_or_default());
        table.chunks_exact(SYMBOL_BYTES).map(move |entry| {
            let field = |at, width| number(entry, at, width).unwrap_or_default();
            Symbol {
                name: text(names, field(0, 4)).unwrap_or_default(),
                kind: field(4, 1) & 0xf,
                section: field(6, 2),
                bytes: field(16, 8),
            }
        })
    }

    pub(crate) fn functions(self) -> impl Iterator<Item = &'a str> {
        let symbols = self.symbols();
        let defined = symbols.filter(|symbol| symbol.kind == FUNCTION && symbol.section != 0);
        defined.map(|symbol| symbol.name)
    }

    pub(crate) fn symbol_number(self, name: &str) -> Option<usize> {
        self.symbols().position(|symbol| symbol.name == name)
    }

    pub(crate) fn defines(self, function: &str) -> bool {
        self.functions().any(|name| name == function)
    }

    /// What it takes from the driver.
    pub(crate) fn imported(self) -> impl Iterator<Item = &'a str> {
        let undefined = self.symbols().filter(|symbol| symbol.section == 0);
        undefined.map(|symbol| symbol.name)
    }

    /// The `__device__`, `__constant__` and `__managed__` ones.
    pub(crate) fn variables(self) -> impl Iterator<Item = &'a str> {
        let holds_variables =
            |section: &str| section.starts_with(".nv.global") || section == ".nv.constant3";
        let sized = self
            .symbols()
            .filter(|symbol| symbol.kind != SECTION && symbol.bytes > 0);
        sized
            .filter(move |symbol| self.name(symbol.section).is_some_and(holds_variables))
            .map(|symbol| symbol.name)
    }

    /// Whether `caller` leads to `callee` in the table of direct calls, which is pairs of symbols.
    pub(crate) fn calls(self, caller: &str, callee: &str) -> bool {
        let find = |name| self.symbol_number(name);
        let pairs = self
            .section(".nv.callgraph")
            .unwrap_or_default()
            .chunks_exact(8);
        let calls: BTreeSet<_> = pairs
            .filter_map(|pair| number(pair, 0, 4).zip(number(pair, 4, 4)))
            .collect();
        let (mut reached, mut waiting) = (BTreeSet::new(), Vec::from_iter(find(caller)));
        while let Some(from) = waiting.pop() {
            let called = calls.range((from, 0)..(from + 1, 0)).map(|&(_, to)| to);
            waiting.extend(called.filter(|&to| reached.insert(to)));
        }
        find(callee).is_some_and(|callee| reached.contains(&callee))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs libnvrtc"]
    fn a_real_cubin_tells_its_kernels_variables_and_calls_and_a_cut_one_does_not_panic() {
        let source = r#"__constant__ int fixed; static __device__ int set = 1; __device__ int* unset;
            __device__ __noinline__ void grow() { unset = (int*)malloc(fixed + set++); }
            extern "C" __global__ void grows() { grow(); }
            extern "C" __global__ void stays() { __shared__ volatile int tile; tile = fixed; }"#;
        let compiled =
            foresight_cuda::nvrtc::compile(source, "a.cu", "9.0".parse().unwrap()).unwrap();
        let cubin = Cubin(compiled.bytes());
        assert_eq!(
            ["grows", "malloc", "fixed"].map(|name| cubin.defines(name)),
            [true, false, false]
        );
        assert_eq!(
            Vec::from_iter(BTreeSet::from_iter(cubin.variables())),
            ["fixed", "set", "unset"]
        );
        assert_eq!(
            ["grows", "stays"].map(|name| cubin.calls(name, "malloc")),
            [true, false]
        );
        assert_eq!(
            ["malloc", "grows", "free"]
                .map(|name| cubin.imported().any(|imported| imported == name)),
            [true, false, false]
        );
        assert!((0..cubin.0.len() / 2).all(|end| !Cubin(&cubin.0[..end]).defines("grows")));
    }
}
