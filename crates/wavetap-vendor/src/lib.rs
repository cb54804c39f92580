//! Vendors' libraries, loaded at run time so that building wavetap needs none of them.

mod classes;
pub mod cuda_direct;
pub mod cuda_driver;
pub mod cupti;
mod installations;
mod loading;
pub mod nvml;
mod objects;
pub mod opencl;
pub mod perf;
mod rebinding;
pub mod rocm;
pub mod sanitizer;

pub use loading::LoadError;
pub use objects::{LoadedObject, find_object, loaded_paths};
pub use rebinding::rebind;

/// Every function that `--api` can name, as far as was known when wavetap was built.
pub fn known_function_names() -> impl Iterator<Item = &'static str> {
    let tables = opencl::FUNCTIONS
        .iter()
        .map(|(name, _)| *name)
        .chain(rocm::hsa::FUNCTIONS.iter().map(|(name, _)| *name));
    cupti::functions::known_names().chain(rocm::hip::known_names()).chain(tables)
}

/// A UUID in the usual groups of hexadecimal digits.
pub fn format_uuid(bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}
