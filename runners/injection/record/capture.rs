//! One launch's code, arguments and memory, before it and after it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::allocations::{Buffers, words};
use super::spool::{Content, Spool};
use super::{ALLOCATIONS, MODULES, TEXTURES, lock};
use crate::collector::refuse_collective;
use crate::journal::Object;
use crate::protocol::PIECE_BYTES;
use crate::sys::driver::{Attribute, Context, Device};
use crate::sys::inspect::{self, Limit, Location, Settings};
use crate::sys::launch::Launch;
use crate::sys::{Error, Result};

/// Which memory is recorded.
#[derive(Clone, Copy)]
pub struct Scope {
    pub max_bytes: u64,
    pub is_all_memory: bool,
}

struct Variable {
    name: String,
    range: Range<u64>,
}

struct Region {
    range: Range<u64>,
    location: Location,
    before: Content,
}

/// A launch that is about to run.
pub struct Capture {
    context: Context,
    entry: Object,
    manifest: Object,
    variables: Vec<Variable>,
    variables_before: Content,
    regions: Vec<Region>,
}

impl Capture {
    pub fn begin(launch: &Launch<'_>, scope: Scope, spool: &mut Spool) -> Result<Self> {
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
        let regions = walk.finish(spool)?;

        let mut image = |bytes: Option<&[u8]>| {
            let added = bytes.map(|bytes| spool.add(settings.module as u64, bytes));
            added
                .transpose()
                .map(|content| content.as_ref().map(Content::describe))
        };
        let hazards = [
            ("\"textures\"", *lock(&TEXTURES) > 0),
            ("\"heap\"", code.uses_heap),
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
    pub fn finish(self, spool: &mut Spool) -> Result<Object> {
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
            let after = copy(&region.range, spool, |_| {})?;
            regions.push(
                Object::default()
                    .value("address", region.range.start)
                    .text("location", location)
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

/// The search for the buffers that a launch can reach. Any word that points into one counts.
struct Walk {
    buffers: Buffers,
    found: BTreeSet<usize>,
    waiting: Vec<usize>,
    device: Device,
    scope: Scope,
    bytes: u64,
}

impl Walk {
    fn new(
        scope: Scope,
        device: Device,
        arguments: &[Vec<u8>],
        variables: &[Variable],
    ) -> Result<Self> {
        let mut buffers = lock(&ALLOCATIONS).buffers();
        // No call announces another module's variables, or what a graph allocates.
        for word in arguments.iter().flat_map(|argument| words(argument)) {
            let is_variable = variables
                .iter()
                .any(|variable| variable.range.contains(&word));
            if !is_variable
                && buffers.holding(word).is_none()
                && let Some((start, bytes)) = inspect::allocation_at(word)
            {
                let place = buffers.0.partition_point(|buffer| buffer.end <= start);
                if buffers
                    .0
                    .get(place)
                    .is_none_or(|next| start + bytes <= next.start)
                {
                    buffers.0.insert(place, start..start + bytes);
                }
            }
        }
        let mut walk = Self {
            buffers,
            found: BTreeSet::new(),
            waiting: Vec::new(),
            device,
            scope,
            bytes: 0,
        };
        variables
            .iter()
            .try_for_each(|variable| walk.count(&variable.range))?;
        for argument in arguments {
            // A packed structure can hold a pointer at any offset.
            (0..8)
                .filter_map(|skip| argument.get(skip..))
                .for_each(|bytes| walk.follow(bytes));
        }
        if scope.is_all_memory {
            let is_near = |index: &usize| walk.locate(&walk.buffers.0[*index]).is_ok();
            let near: Vec<_> = (0..walk.buffers.0.len()).filter(is_near).collect();
            walk.waiting
                .extend(near.into_iter().filter(|&index| walk.found.insert(index)));
        }
        Ok(walk)
    }

    fn follow(&mut self, bytes: &[u8]) {
        self.buffers.scan(bytes, |index| {
            if self.found.insert(index) {
                self.waiting.push(index);
            }
        });
    }

    fn count(&mut self, range: &Range<u64>) -> Result<()> {
        self.bytes += range.end - range.start;
        if self.bytes <= self.scope.max_bytes {
            return Ok(());
        }
        let (reached, limit) = (self.bytes.div_ceil(1 << 20), self.scope.max_bytes >> 20);
        Err(Error::new(format!(
            "it reaches at least {reached} MiB of memory, over the size limit of {limit} MiB: raise --max-mib"
        )))
    }

    /// `None` for a buffer that went with its context.
    fn locate(&self, range: &Range<u64>) -> Result<Option<Location>> {
        match inspect::location(range.start) {
            Some(Location::Device(other)) if other != self.device.ordinal() => {
                Err(Error::new(format!(
                    "it uses several GPUs: it runs on device {} and points into the memory of device {other}",
                    self.device.ordinal()
                )))
            }
            location => Ok(location),
        }
    }

    /// Copies each buffer that is found, in rounds, so that a limit is met before the copying.
    fn finish(mut self, spool: &mut Spool) -> Result<Vec<Region>> {
        let mut regions = Vec::new();
        while !self.waiting.is_empty() {
            let mut round = Vec::new();
            for index in std::mem::take(&mut self.waiting) {
                let range = self.buffers.0[index].clone();
                if let Some(location) = self.locate(&range)? {
                    self.count(&range)?;
                    round.push((range, location));
                }
            }
            for (range, location) in round {
                let before = copy(&range, spool, |piece| self.follow(piece))?;
                regions.push(Region {
                    range,
                    location,
                    before,
                });
            }
        }
        regions.sort_by_key(|region| region.range.start);
        Ok(regions)
    }
}

fn copy(range: &Range<u64>, spool: &mut Spool, mut see: impl FnMut(&[u8])) -> Result<Content> {
    let bytes = range.end - range.start;
    let (mut buffer, mut pieces) = (vec![0; PIECE_BYTES.min(bytes as usize)], Vec::new());
    for address in range.clone().step_by(PIECE_BYTES) {
        let piece = &mut buffer[..PIECE_BYTES.min((range.end - address) as usize)];
        inspect::read(address, piece)?;
        see(piece);
        pieces.push(spool.add_piece(address, piece)?);
    }
    Ok(Content { bytes, pieces })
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

fn describe(launch: &Launch<'_>, settings: &Settings) -> Result<Object> {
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
