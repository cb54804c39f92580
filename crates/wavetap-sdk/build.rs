//! Names the C library by its ABI's version, which stays 1 for as long as the ABI only grows.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwavetap.so.1");
    println!("cargo::rerun-if-changed=build.rs");
}
