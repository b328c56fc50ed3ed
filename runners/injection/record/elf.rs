//! The symbols of a cubin, which is a 64-bit little-endian ELF file.

/// `SHT_SYMTAB`.
const SYMBOL_TABLE: usize = 2;
const SYMBOL_BYTES: usize = 24;
/// `STT_FUNC` and `STT_SECTION`.
const FUNCTION: usize = 2;
const SECTION: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// `__device__`, `__constant__` or `__managed__`.
    Variable,
    /// Supplied by the driver, as `malloc` is.
    Imported,
}

/// Each symbol's name and kind. A damaged file has none.
pub fn symbols(cubin: &[u8]) -> Vec<(&str, Kind)> {
    read(cubin).unwrap_or_default()
}

fn read(cubin: &[u8]) -> Option<Vec<(&str, Kind)>> {
    let number = |at: usize, bytes: usize| {
        let digits = cubin.get(at..)?.get(..bytes)?.iter().rev();
        Some(digits.fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    let header = |index: usize| number(0x28, 8)?.checked_add(index * number(0x3a, 2)?);
    let field = |index, at: usize, bytes| number(header(index)?.checked_add(at)?, bytes);
    let text = |table, at: usize| {
        let start = cubin.get(field(table, 0x18, 8)?..)?.get(at..)?;
        std::ffi::CStr::from_bytes_until_nul(start)
            .ok()?
            .to_str()
            .ok()
    };
    let table = (0..number(0x3c, 2)?).find(|&index| field(index, 4, 4) == Some(SYMBOL_TABLE))?;
    let (start, names) = (field(table, 0x18, 8)?, field(table, 0x28, 4)?);
    let bytes = cubin.get(start..)?.get(..field(table, 0x20, 8)?)?.len();
    let symbol = |at: usize| {
        let (section, size) = (number(at + 6, 2)?, number(at + 16, 8)?);
        let kind = match number(at + 4, 1)? & 0xf {
            FUNCTION if section == 0 => Kind::Imported,
            FUNCTION => Kind::Function,
            SECTION => return None,
            _ => {
                let section = text(number(0x3e, 2)?, field(section, 0, 4)?)?;
                let holds_variables =
                    section.starts_with(".nv.global") || section == ".nv.constant3";
                (holds_variables && size > 0).then_some(Kind::Variable)?
            }
        };
        Some((text(names, number(at, 4)?)?, kind))
    };
    Some(
        (start..start + bytes)
            .step_by(SYMBOL_BYTES)
            .filter_map(symbol)
            .collect(),
    )
}
