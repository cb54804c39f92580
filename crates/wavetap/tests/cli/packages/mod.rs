//! What the packages hold beside the executable. `scripts/test-packages` builds and installs them.

mod python;

use std::fs;

use crate::support::{Place, ran};

#[test]
fn bash_completes_commands_and_flags_but_nothing_internal() {
    let place = Place::new();
    let complete = |words: &[&str]| {
        let script = r#"source <("$0" generate completions bash)
            COMP_WORDS=(wavetap "$@") COMP_CWORD=$#
            _wavetap wavetap "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        ran(&mut place.shell(script, words)).succeeds().stdout
    };
    assert_eq!(complete(&["s"]), "summary steps source\n");
    assert_eq!(complete(&["summary", "--fu"]), "--full-names\n");
    for shell in ["zsh", "fish"] {
        place.wavetap(&["generate", "completions", shell]).succeeds().prints(&["buffer-size"]);
    }
}

#[test]
fn each_public_command_has_a_man_page() {
    let place = Place::new();
    place.wavetap(&["generate", "man", "-o", "man"]).succeeds();
    let page = |name: &str| fs::read_to_string(place.path(&format!("man/{name}.1")));
    assert!(page("wavetap").unwrap().contains(r"wavetap\-record(1)"));
    assert!(page("wavetap-record").unwrap().contains(r"\-\-buffer\-size"));
    assert!(page("wavetap-workload").is_err());
    place
        .wavetap(&["generate", "man", "-o", "man/wavetap.1"])
        .fails(&["cannot write man/wavetap.1"]);
}
