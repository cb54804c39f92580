fn main() {
    // Threads and exit handlers outlive any `dlclose` by the library that loaded the agent.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
