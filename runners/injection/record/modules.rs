//! The code that the program has loaded, and which of it a kernel comes from.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::elf::Cubin;
use crate::images;
use crate::sys::image::Image;
use crate::sys::inspect::Settings;
use crate::sys::{Error, Result};

pub(crate) struct Modules {
    /// CUPTI does not say which module a cubin is of, so they are known by their kernels' names.
    cubins: BTreeSet<Arc<[u8]>>,
    /// Some kernel may have called `malloc`, and left others a pointer into the heap.
    has_heap: bool,
}

/// A kernel's module.
pub(crate) struct Code {
    /// What ran, unless two modules have a kernel of this name.
    pub cubin: Option<Arc<[u8]>>,
    /// The fat binary or PTX that it came from.
    pub source: Option<Arc<Image>>,
    /// It has no other variables, and may lack some of these.
    pub variables: BTreeSet<String>,
    pub uses_heap: bool,
    pub program_has_heap: bool,
}

impl Modules {
    pub(crate) const fn new() -> Self {
        Self {
            cubins: BTreeSet::new(),
            has_heap: false,
        }
    }

    pub(crate) fn add_cubin(&mut self, cubin: &[u8]) {
        self.has_heap |= Cubin(cubin).imported().any(|name| name == "malloc");
        self.cubins.insert(cubin.into());
    }

    pub(crate) fn code_of(&self, kernel: &str, settings: &Settings) -> Result<Code> {
        let mut source = images::of(settings);
        let defines_it = |cubin: &&Arc<[u8]>| Cubin(cubin).defines(kernel);
        let cubins: Vec<Arc<[u8]>> = match source.take_if(|image| image.is_cubin()) {
            Some(image) => vec![image.bytes().into()],
            None => self.cubins.iter().filter(defines_it).cloned().collect(),
        };
        if cubins.is_empty() || cubins.len() > 1 && source.is_none() {
            let found = cubins.len();
            return Err(Error::new(format!(
                "its module cannot be identified: {found} of those loaded have a kernel of its name"
            )));
        }
        let parsed = || cubins.iter().map(|cubin| Cubin(cubin));
        Ok(Code {
            cubin: (cubins.len() == 1).then(|| cubins[0].clone()),
            source,
            variables: parsed()
                .flat_map(Cubin::variables)
                .map(String::from)
                .collect(),
            uses_heap: parsed().any(|cubin| cubin.calls(kernel, "malloc")),
            program_has_heap: self.has_heap,
        })
    }
}
