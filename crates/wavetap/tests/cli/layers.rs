//! The agent's core has no import circle: `lib.rs` lists its modules in groups, and each uses only earlier groups.

use std::fs;

use regex::Regex;

use crate::support::repository;

#[test]
fn no_module_of_the_agents_core_uses_its_own_layer_or_a_later_one() {
    let source = repository("crates/wavetap-agent/src");
    let [declared, used] =
        [r"(?m)^mod (\w+);", r"crate::(\w+|\{[^;]*)"].map(|text| Regex::new(text).unwrap());
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let groups = root.split("\n\n").enumerate();
    let modules = Vec::from_iter(groups.flat_map(|(layer, group)| {
        declared.captures_iter(group).map(move |found| (found[1].to_owned(), layer))
    }));
    assert!(modules.len() > 20);
    for (module, layer) in modules.iter().filter(|(module, _)| module != "backends") {
        let folder = fs::read_dir(source.join(module))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let files = folder.chain([source.join(module).with_extension("rs")]);
        let text = String::from_iter(files.filter_map(|file| fs::read_to_string(file).ok()));
        assert!(!text.is_empty(), "{module}");
        for name in used
            .find_iter(&text)
            .flat_map(|path| path.as_str().split([':', '{', '}', ',', ' ', '\n']))
        {
            let is_below =
                |(other, own): &(String, usize)| other == name && other != module && own >= layer;
            assert!(!modules.iter().any(is_below), "{module} uses {name}");
        }
    }
}
