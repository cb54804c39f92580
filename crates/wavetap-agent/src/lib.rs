//! The library that wavetap injects into a program. It only stamps and copies.
//!
//! It is preloaded, but does nothing until a vendor's library calls one of its entry points:
//! `InitializeInjection` (CUDA), `clInitLayer` (OpenCL) or `InitializeInjectionNvtx2` (NVTX).

mod caller;
mod cuda;
mod ending;
mod guard;
mod housekeeper;
mod interposed;
mod link;
mod markers;
mod opencl;
mod thread;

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
    });
}

/// AddressSanitizer otherwise refuses to start when any library is preloaded ahead of it.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
