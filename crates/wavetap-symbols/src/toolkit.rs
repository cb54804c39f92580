//! Tells a toolkit's own source files from the user's.

/// Parts of the paths of Triton's library, of HIP's headers and of those that Clang or hiprtc supply.
const FOLDERS: [&str; 6] = [
    "/triton/language/",
    "/include/hip/",
    "/opt/rocm",
    "/lib/clang/",
    "/include/c++/",
    "/hiprtc_runtime.h",
];

/// An access in `atomicAdd` or `tl.sum` is shown at the line that called it, which the user can change.
pub fn is_toolkit_file(path: &str) -> bool {
    let is_cuda_folder =
        |part: &str| ["nvidia", "targets", "cuda"].contains(&part) || part.starts_with("cuda-");
    FOLDERS.iter().any(|folder| path.contains(folder))
        || path.starts_with("/usr/include/")
        || path
            .split_once("/include/")
            .is_some_and(|(above, _)| above.split('/').any(is_cuda_folder))
}
