//! Chooses a Sanitizer library.

use std::env;
use std::path::PathBuf;

use super::{Callback, Failure, Sanitizer};
use crate::{installations, loaded_paths};

/// Names the library to use.
const SANITIZER_VARIABLE: &str = "WAVETAP_SANITIZER";

const LIBRARY: &str = "libsanitizer-public.so";
const IN_TOOLKIT: [&str; 2] = ["compute-sanitizer", "lib/nvidia-cuda-toolkit/compute-sanitizer"];
const IN_SITE_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_sanitizer_api/lib"];

/// Gives the first library that loads and that `try_out` accepts.
fn first_usable(try_out: impl Fn(&Sanitizer) -> Result<(), Failure>) -> Result<Sanitizer, Failure> {
    let paths = match env::var_os(SANITIZER_VARIABLE).filter(|path| !path.is_empty()) {
        Some(path) => vec![path.into()],
        None => {
            let folders = installations::folders(&loaded_paths(), &IN_TOOLKIT, &IN_SITE_PACKAGES);
            let found =
                folders.iter().map(|folder| folder.join(LIBRARY)).filter(|path| path.exists());
            found.chain([PathBuf::from(LIBRARY)]).collect()
        }
    };
    let mut problems = Vec::new();
    for path in paths {
        match Sanitizer::load(&path) {
            Ok(sanitizer) => match try_out(&sanitizer) {
                Ok(()) => return Ok(sanitizer),
                Err(failure) => problems.push(format!("{}: {failure}", path.display())),
            },
            // The bare name only tries the system's search path.
            Err(_) if path.as_os_str() == LIBRARY => {}
            Err(error) => problems.push(error.to_string()),
        }
    }
    let cause = match &problems[..] {
        [] => "NVIDIA's Sanitizer library was not found".into(),
        problems => format!("no usable Sanitizer library was found ({})", problems.join("; ")),
    };
    Err(Failure(format!(
        "{cause}. Install the CUDA toolkit, or `pip install nvidia-cuda-sanitizer-api` \
         (`nvidia-cuda-sanitizer-api-cu12` for a CUDA 12 driver), or set {SANITIZER_VARIABLE} to a {LIBRARY}"
    )))
}

pub fn subscribe(callback: Callback) -> Result<Sanitizer, Failure> {
    first_usable(|sanitizer| sanitizer.subscribe(callback))
}

pub fn find() -> Result<Sanitizer, Failure> {
    first_usable(|_| Ok(()))
}
