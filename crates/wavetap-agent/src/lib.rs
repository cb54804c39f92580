//! The library that wavetap injects into a program. It only stamps and copies.
//!
//! It is preloaded, but does nothing until a vendor's library calls one of its entry points:
//! `InitializeInjection` (CUDA), `clInitLayer` (OpenCL), `InitializeInjectionNvtx2` (NVTX), `OnLoad`
//! (HSA), or the callback that it gives HIP and ROCTx as they load.

mod amd;
mod caller;
mod capture;
mod choice;
mod cuda;
mod ending;
mod guard;
mod housekeeper;
mod interposed;
mod kernel_names;
mod link;
mod markers;
mod opencl;
mod sanitizer;
mod thread;
mod wrapping;

// Preloading the system's libgcc_s would shadow the newer one that a conda program needs.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard::keeping_errno(|| {
        interposed::resolve_originals();
        ending::watch_main_thread();
        guard::guarded(amd::hook_loaded_libraries);
    });
}

/// AddressSanitizer otherwise refuses to start when any library is preloaded ahead of it.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
