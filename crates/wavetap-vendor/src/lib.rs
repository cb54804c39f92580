//! Vendors' libraries, loaded at run time so that building wavetap needs none of them.

pub mod cuda_driver;
pub mod cupti;
mod loading;
mod objects;
pub mod opencl;

pub use loading::LoadError;
pub use objects::{LoadedObject, find_object, loaded_paths};

/// A UUID in the usual groups of hexadecimal digits.
pub fn format_uuid(bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}
