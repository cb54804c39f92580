//! The library that wavetap injects into a program. It only stamps and copies.
//!
//! It is preloaded, but does nothing until a vendor's library calls the entry point of one of the
//! `backends`. The other modules are the core, which names no vendor.

// Each group of modules uses only the groups above it.
mod c_library;
mod caller;
mod executable;
mod guard;
mod wrapping;

mod backend;
mod hooks;

mod link;

mod capture;
mod kernel_names;
mod ring;

mod payload;
mod python;
mod ranges;

mod lottery;

mod housekeeper;
mod relaunches;

mod ending;
mod interposed;
mod thread;

mod choice;

mod allocations;
mod markers;
mod module_images;
mod waits;

mod operators;

mod backends;

mod loading;

// Preloading the system's libgcc_s would shadow the newer one that a conda program needs.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard::keeping_errno(|| {
        interposed::resolve_originals();
        thread::ON_CALL_FROM_PYTHON.get_or_init(|| operators::nudge);
        if c_library::has_dlsym() {
            ending::watch_main_thread();
            guard::guarded(loading::show_loaded_libraries);
        }
    });
}

/// AddressSanitizer otherwise refuses to start when any library is preloaded ahead of it.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
