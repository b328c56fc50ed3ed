//! One launch's code, arguments and memory, before it and after it.

use std::collections::BTreeSet;

use super::spool::{Content, Spool};
use super::walk::{Region, Scope, Variable, Walk, copy};
use super::{MODULES, TEXTURES, lock};
use crate::allocations::words;
use crate::journal::Object;
use crate::selection::refuse_collective;
use crate::sys::driver::{Attribute, Context, Device};
use crate::sys::inspect::{self, Limit, Location, Settings};
use crate::sys::launch::PendingLaunch;
use crate::sys::{Error, Result};

/// A launch that is about to run.
pub(crate) struct Capture {
    context: Context,
    entry: Object,
    manifest: Object,
    variables: Vec<Variable>,
    variables_before: Content,
    regions: Vec<Region>,
}

impl Capture {
    pub(crate) fn begin(
        launch: &PendingLaunch<'_>,
        scope: Scope,
        spool: &mut Spool,
    ) -> Result<Self> {
        let (kernel, device) = (launch.kernel(), Device::current()?);
        refuse_collective(&kernel)?;
        let (settings, arguments) = (launch.settings()?, launch.arguments()?);
        let code = lock(&MODULES).code_of(&kernel, &settings)?;
        let locate = |name: &String| {
            let (start, bytes) = inspect::variable(settings.module, name)?;
            Some(Variable {
                name: name.clone(),
                range: start..start + bytes,
            })
        };
        let variables: Vec<_> = code.variables.iter().filter_map(locate).collect();
        launch.context().synchronize()?;

        let mut walk = Walk::new(scope, device, &arguments, &variables)?;
        let values = read_variables(&variables)?;
        walk.follow(&values);
        let scratch = gcc_stacks(&kernel, &arguments)
            .or_else(|| clang_partial_sums(&kernel, &arguments, &code.variables));
        let regions = walk.finish(scratch, spool)?;

        let mut image = |bytes: Option<&[u8]>| {
            let added = bytes.map(|bytes| spool.add(settings.module as u64, bytes));
            added
                .transpose()
                .map(|content| content.as_ref().map(Content::describe))
        };
        let hazards = [
            ("\"textures\"", *lock(&TEXTURES) > 0),
            ("\"heap\"", code.uses_heap),
            ("\"others_heap\"", code.program_has_heap && !code.uses_heap),
        ];
        let hazards: Vec<_> = hazards
            .iter()
            .filter(|(_, has)| *has)
            .map(|(name, _)| name)
            .collect();
        let arguments: Vec<_> = arguments.iter().map(|bytes| quoted_hex(bytes)).collect();
        let entry = Object::default()
            .text("uuid", &device.uuid()?)
            .list("hazards", &hazards);
        let manifest = Object::default()
            .value("launch", describe(launch, &settings)?)
            .value("card", describe_card(device)?)
            .list("arguments", &arguments)
            .value("stack_bytes", inspect::limit(Limit::StackBytes)?)
            .value("heap_bytes", inspect::limit(Limit::HeapBytes)?)
            .optional("cubin", image(code.cubin.as_deref())?)
            .optional(
                "source",
                image(code.source.as_ref().map(|image| image.bytes()))?,
            );
        Ok(Self {
            context: launch.context(),
            entry,
            manifest,
            variables_before: add_variables(&variables, &values, spool)?,
            variables,
            regions,
        })
    }

    /// Waits for the kernel, and gives the whole record.
    pub(crate) fn finish(self, spool: &mut Spool) -> Result<Object> {
        let faulted =
            |error: Error| Error::new(format!("it failed in the program: {}", error.message));
        self.context.synchronize().map_err(faulted)?;
        let change = |before: &Content, after: Content| {
            Object::default()
                .value("before", before.describe())
                .value("after", after.describe())
        };
        let mut regions = Vec::new();
        for region in &self.regions {
            let location = match region.location {
                Location::Device(_) => "device",
                Location::Managed => "managed",
                Location::Host => "host",
            };
            let after = match region.is_scratch {
                true => Content::zeros(region.before.bytes),
                false => copy(&region.range, spool, |_| {})?,
            };
            regions.push(
                Object::default()
                    .value("address", region.range.start)
                    .text("location", location)
                    .value("is_scratch", region.is_scratch)
                    .value("memory", change(&region.before, after)),
            );
        }
        let describe = |Variable { name, range }: &Variable| {
            let named = Object::default().text("name", name);
            named
                .value("address", range.start)
                .value("bytes", range.end - range.start)
        };
        let after = add_variables(&self.variables, &read_variables(&self.variables)?, spool)?;
        let manifest = (self.manifest)
            .list(
                "variables",
                &Vec::from_iter(self.variables.iter().map(describe)),
            )
            .value("variable_memory", change(&self.variables_before, after))
            .list("regions", &regions);
        Ok(self.entry.value("manifest", manifest))
    }
}

/// GCC's OpenMP kernels keep their stacks in a buffer, which is the second of their three arguments.
/// It is left holding pointers into the heap, which differ in every run.
fn gcc_stacks(kernel: &str, arguments: &[Vec<u8>]) -> Option<u64> {
    match arguments {
        [_, stacks, _] if kernel.contains("$_omp_fn$") => words(stacks).next(),
        _ => None,
    }
}

/// Since version 18, Clang's OpenMP kernels first take a pointer to two counters and the address of a
/// buffer. A reduction leaves each team's part in that, so it differs with the number of teams.
fn clang_partial_sums(
    kernel: &str,
    arguments: &[Vec<u8>],
    variables: &BTreeSet<String>,
) -> Option<u64> {
    variables.get(&format!("{kernel}_kernel_environment"))?;
    // It is all ones where there is no reduction.
    let address = words(arguments.first()?).next()?;
    inspect::allocation_at(address).filter(|&(start, _)| start == address)?;
    let mut environment = [0; 16];
    inspect::read(address, &mut environment).ok()?;
    words(&environment[8..]).next()
}

/// The variables' values one after another, each padded to whole words.
fn read_variables(variables: &[Variable]) -> Result<Vec<u8>> {
    let mut values = Vec::new();
    for Variable { range, .. } in variables {
        let (start, bytes) = (values.len(), (range.end - range.start) as usize);
        values.resize(start + bytes.next_multiple_of(8), 0);
        inspect::read(range.start, &mut values[start..start + bytes])?;
    }
    Ok(values)
}

fn add_variables(variables: &[Variable], values: &[u8], spool: &mut Spool) -> Result<Content> {
    Ok(spool.add(
        variables.first().map_or(0, |first| first.range.start),
        values,
    )?)
}

fn quoted_hex(bytes: &[u8]) -> String {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("\"{digits}\"")
}

fn describe(launch: &PendingLaunch<'_>, settings: &Settings) -> Result<Object> {
    let (shape, resources) = (launch.shape(), launch.resources()?);
    let described = Object::default()
        .text("kernel", &launch.kernel())
        .list("grid", &shape.grid)
        .list("block", &shape.block)
        .value("dynamic_shared_bytes", shape.dynamic_shared_bytes)
        .value("static_shared_bytes", resources.static_shared_bytes)
        .value("registers_per_thread", resources.registers_per_thread)
        .value("max_threads_per_block", settings.max_threads_per_block)
        .value("is_cooperative", launch.is_cooperative())
        .optional("carve_out_percent", settings.carve_out_percent)
        .optional("cluster_policy", settings.cluster_policy);
    let cluster = shape
        .cluster
        .filter(|&[x, ..]| x > 0)
        .or(resources.required_cluster);
    Ok(match cluster {
        Some(cluster) => described.list("cluster", &cluster),
        None => described,
    })
}

fn describe_card(device: Device) -> Result<Object> {
    let major = device.attribute(Attribute::CapabilityMajor)?;
    let capability = format!("{major}.{}", device.attribute(Attribute::CapabilityMinor)?);
    Ok(Object::default()
        .text("name", &device.name()?)
        .text("compute_capability", &capability))
}
