//! Rust's test runner can skip only a test that was compiled with `#[ignore]`. This adds that
//! attribute where the machine lacks something, so that the test is not counted as passed.

use proc_macro::TokenStream;

/// Goes above `#[test]`, and lists any of `samples`, `hip`, `rocm_7`, `pythons`, `root` and `namespaces`.
#[proc_macro_attribute]
pub fn needs(prerequisites: TokenStream, test: TokenStream) -> TokenStream {
    let prerequisites = prerequisites.to_string();
    let missing = Vec::from_iter(prerequisites.split(',').filter_map(|name| missing(name.trim())));
    if missing.is_empty() {
        return test;
    }
    let ignore = format!("#[ignore = \"needs {}\"]", missing.join(", and "));
    TokenStream::from_iter([ignore.parse().unwrap(), test])
}

fn missing(name: &str) -> Option<&'static str> {
    match name {
        "samples" => {
            option_env!("LACKS_samples").and(Some("other tools' files in WAVETAP_SAMPLES"))
        }
        "hip" => option_env!("LACKS_hip").and(Some("HIP, which scripts/install-hip installs")),
        "rocm_7" => {
            option_env!("LACKS_rocm_7").and(Some("ROCm 7.2, which scripts/install-rocm-7 installs"))
        }
        "pythons" => option_env!("LACKS_pythons")
            .and(Some("Python 3.10 to 3.14, which scripts/install-pythons installs")),
        "root" => option_env!("LACKS_root").and(Some("root, to become another user")),
        "namespaces" => option_env!("LACKS_namespaces").and(Some("user namespaces")),
        _ => panic!("{name} is not one of samples, hip, rocm_7, pythons, root and namespaces"),
    }
}

/// Takes the place of `#[test]` above a function of a `Rocm`. It makes a module of the same name with two
/// tests, which run the function on conda-forge's ROCm 6.3 and on Debian's 7.2.
#[proc_macro_attribute]
pub fn each_rocm(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut words = function.clone().into_iter().map(|token| token.to_string());
    let name = words.find(|word| word == "fn").and(words.next()).expect("it is a function");
    let tests = format!(
        "mod {name} {{
            #[needs(hip)] #[test] fn rocm_6() {{ super::{name}(crate::rocm::Rocm::SIX) }}
            #[needs(hip, rocm_7)] #[test] fn rocm_7() {{ super::{name}(crate::rocm::Rocm::SEVEN) }}
        }}"
    );
    TokenStream::from_iter([function, tests.parse().unwrap()])
}
