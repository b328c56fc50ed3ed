//! The TOML form of a GPU description.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::follow::{Board, Figure};
use super::relative::{self, Likeness};
use super::{ComputeCapability, Gpu, GpuError, Parameters};

/// The version of the GPU file format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// What a card has that its compute capability does not tell, and that every datasheet gives.
const DATASHEET: [&str; 6] = [
    "sm_count",
    "boost_clock_mhz",
    "l2_mib",
    "dram_gib",
    "dram_gbps",
    "power_limit_w",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    name: Option<String>,
    title: Option<String>,
    base: Option<String>,
    #[serde(default)]
    device_names: Vec<String>,
    compute_capability: Option<ComputeCapability>,
    physical_sm_count: Option<u32>,
    #[serde(default)]
    parameters: BTreeMap<String, Spanned<Value>>,
    #[serde(default)]
    sources: BTreeMap<String, String>,
}

/// Read first and alone, so that a later format is refused for its version and not for its keys.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

impl Gpu {
    /// The description as a complete GPU file, which [`from_toml`](Self::from_toml) reads back.
    pub fn to_toml(&self) -> String {
        let quoted = |text: &str| Value::from(text).to_string();
        let mut out = format!(
            "version = {FORMAT_VERSION}\nname = {}\ntitle = {}\ndevice_names = {}\n\
             compute_capability = \"{}\"\n",
            quoted(&self.name),
            quoted(&self.title),
            Value::from(self.device_names.clone()),
            self.compute_capability,
        );
        // Writing to a String cannot fail.
        if self.physical_sm_count != self.parameters.sm_count {
            let _ = writeln!(out, "physical_sm_count = {}", self.physical_sm_count);
        }
        out.push_str("\n[parameters]\n");
        for parameter in Parameters::ALL {
            let name = parameter.name;
            let value = self.parameters.get(name).unwrap_or_default();
            let source = quoted(self.sources.get(name).map_or("", String::as_str));
            let _ = writeln!(out, "{name} = {{ value = {value}, source = {source} }}");
        }
        out
    }
}

/// Reads a description, whose `base` or nearest relative is one of `known`.
pub(super) fn parse(text: &str, origin: &str, known: &[Gpu]) -> Result<Gpu, String> {
    let toml_problem = |error: toml::de::Error| error.to_string().trim_end().to_owned();
    let Versioned { version } = toml::from_str(text).map_err(toml_problem)?;
    if let Some(version) = version.filter(|version| !(1..=FORMAT_VERSION).contains(version)) {
        return Err(format!(
            "this is a version {version} GPU file, and this release reads up to version {FORMAT_VERSION}: upgrade foresight"
        ));
    }
    let file: File = toml::from_str(text).map_err(toml_problem)?;
    let stem = || Path::new(origin).file_stem().unwrap_or_default();
    let name = (file.name.clone()).unwrap_or_else(|| stem().to_string_lossy().into_owned());
    let title = file.title.clone().unwrap_or_else(|| name.clone());
    let mut figures = file.figures(text, origin)?;
    let base = file.base.as_deref().map(|base| find(base, known));
    let base = base
        .transpose()
        .map_err(|error| format!("`base`: {error}"))?;

    let capability = (file.compute_capability).or(base.map(|gpu| gpu.compute_capability));
    let mut gpu = match base.filter(|base| Some(base.compute_capability) == capability) {
        Some(base) => base.restated(&figures, Board::Same, file.physical_sm_count)?,
        None => {
            // Of a base of another generation, only the board is of use.
            let is_stated = |name: &str| figures.iter().any(|figure| figure.name == name);
            let missing = Vec::from_iter(DATASHEET.into_iter().filter(|name| !is_stated(name)));
            let (Some(capability), true) = (capability, base.is_some() || missing.is_empty())
            else {
                let unknown = capability.is_none().then_some("compute_capability");
                return Err(format!(
                    "no value for {}: give each, or start from a catalog GPU with `base = \"h100\"`",
                    Vec::from_iter(unknown.into_iter().chain(missing)).join(", ")
                ));
            };
            let board = base
                .iter()
                .flat_map(|base| missing.iter().map(|name| base.figure(name)));
            figures.extend(board);
            let names = [&name, &title].into_iter().chain(&file.device_names);
            let names = Vec::from_iter(names.map(String::as_str)).join(" ");
            from_relative(&figures, capability, &names, file.physical_sm_count, known)?
        }
    };
    (gpu.name, gpu.title, gpu.device_names) = (name, title, file.device_names);
    Ok(gpu)
}

/// The GPU of `known` that is called `name`, in any letter case.
pub(super) fn find<'a>(name: &str, known: &'a [Gpu]) -> Result<&'a Gpu, GpuError> {
    let found = known.iter().find(|gpu| gpu.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| GpuError::Unknown {
        name: name.into(),
        known: Vec::from_iter(known.iter().map(|gpu| gpu.name.as_str())).join(", "),
    })
}

/// A card of its own, which takes from its nearest relative what `figures` leave out.
fn from_relative(
    figures: &[Figure],
    capability: ComputeCapability,
    name: &str,
    physical_sm_count: Option<u32>,
    known: &[Gpu],
) -> Result<Gpu, String> {
    let stated = |name: &str| Some(figures.iter().find(|figure| figure.name == name)?.value);
    let likeness = Likeness {
        capability,
        name,
        sm_count: stated("sm_count").unwrap_or(1.0),
        dram_gbps: stated("dram_gbps"),
    };
    let nearest = relative::nearest(&likeness, known);
    let is_new = nearest.is_none_or(|gpu| gpu.compute_capability.major != capability.major);
    if is_new && stated("tensor_fp16_flops").is_none() {
        return Err(format!(
            "no value for tensor_fp16_flops, and the catalog has no card like compute capability {capability} to take it \
             from: give the datasheet's dense FP16 FLOPS, over the SMs and the boost clock"
        ));
    }
    let mut like = nearest.map_or_else(Gpu::blank, Gpu::as_estimate);
    like.compute_capability = capability;
    // Of two figures of one name, the later holds.
    let all = relative::own_figures(&likeness)
        .into_iter()
        .chain(figures.iter().cloned());
    like.restated(&Vec::from_iter(all), Board::Other, physical_sm_count)
}

impl File {
    fn figures(&self, text: &str, origin: &str) -> Result<Vec<Figure>, String> {
        let read = |(name, entry): (&String, &Spanned<Value>)| {
            let line = text[..entry.span().start].matches('\n').count() + 1;
            let at_line = |problem| format!("line {line}: {problem}");
            let (value, source) = figure(name, entry.get_ref()).map_err(at_line)?;
            Parameters::default().set(name, value).map_err(at_line)?;
            let source = source.map_or(origin, |key| {
                self.sources.get(key).map_or(key, String::as_str)
            });
            Ok(Figure::new(name, value, source))
        };
        self.parameters.iter().map(read).collect()
    }
}

/// A parameter is written as a number, or as `{ value = number, source = "text" }`.
fn figure<'a>(name: &str, entry: &'a Value) -> Result<(f64, Option<&'a str>), String> {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|n| n as f64));
    let figure = match entry {
        Value::Table(table) if table.keys().all(|key| key == "value" || key == "source") => table
            .get("value")
            .and_then(number)
            .map(|value| (value, table.get("source").and_then(Value::as_str))),
        plain => number(plain).map(|value| (value, None)),
    };
    figure.ok_or_else(|| {
        format!("`{name}` must be a number, or {{ value = NUMBER, source = \"TEXT\" }}")
    })
}
