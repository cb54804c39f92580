//! Tells a library's Python files from the user's own, and shortens their paths.

use std::sync::LazyLock;

use foldhash::HashSet;

const PACKAGE_FOLDERS: [&str; 2] = ["site-packages/", "dist-packages/"];
const STANDARD_FOLDERS: [&str; 2] = ["/lib/python3", "/lib64/python3"];
/// Where `torch.compile` writes the code that it generates.
const GENERATED_FOLDERS: [&str; 2] = ["/torchinductor_", "/torch_compile_cache/"];
/// The file of code that was given to `exec` or to `python -c`.
pub const STRING: &str = "<string>";
/// Code that a user typed has no file either.
const TYPED: [&str; 4] = ["<stdin>", STRING, "<ipython-input", "<python-input"];
/// Python's own modules in which a thread waits for another thread or process.
const WAITING: [&str; 5] =
    ["concurrent/", "multiprocessing/", "queue.py", "selectors.py", "threading.py"];

static KNOWN_NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("libraries.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

/// What is left of an installed module's path without the folder that it is installed in.
pub fn within_installation(file: &str) -> Option<&str> {
    let in_package = PACKAGE_FOLDERS.iter().find_map(|folder| file.rsplit_once(folder));
    let in_python =
        || STANDARD_FOLDERS.iter().find_map(|it| file.rsplit_once(it)?.1.split_once('/'));
    let generated =
        || GENERATED_FOLDERS.iter().find_map(|it| file.split_once(it)?.1.rsplit_once('/'));
    in_package.or_else(in_python).or_else(generated).map(|(_, rest)| rest)
}

pub fn is_library(file: &str, function: &str) -> bool {
    if file.starts_with('<') {
        // Dataclasses and the like make their methods from strings too.
        let is_made = file == STRING && function.starts_with("__");
        return is_made || !TYPED.iter().any(|start| file.starts_with(start));
    }
    let is_launcher = file.contains("/bin/") && !file.ends_with(".py");
    let module = file.split(['/', '\\']).next().unwrap_or(file).trim_end_matches(".py");
    let is_private = module.starts_with('_') && module != "__main__";
    within_installation(file).is_some() || is_launcher || is_private || KNOWN_NAMES.contains(module)
}

/// Whether a library's file is one that its users would not know: a private module, or one that only waits.
pub fn is_plumbing(file: &str) -> bool {
    let module = within_installation(file).unwrap_or(file);
    WAITING.iter().any(|waiting| module.starts_with(waiting))
        || module.split('/').any(|part| part.starts_with('_') && !part.starts_with("__"))
}

/// The folder that all the absolute paths are in, with its last slash.
pub fn common_folder<'a>(files: impl Iterator<Item = &'a str>) -> &'a str {
    let folder_of = |path: &'a str| &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let folders = files.filter(|file| file.starts_with('/')).map(folder_of);
    let common = folders.reduce(|mut common, folder| {
        while !folder.starts_with(common) {
            common = folder_of(&common[..common.len() - 1]);
        }
        common
    });
    common.filter(|common| *common != "/").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_told_by_their_folder_or_else_by_their_name() {
        for file in [
            "/env/lib/python3.12/site-packages/unheard_of/a.py",
            "/usr/lib/python3.12/queue.py",
            "/tmp/torchinductor_me/ab/cabc.py",
            "/env/bin/vllm",
            "<frozen runpy>",
            "torch/nn/functional.py",
            "contextlib.py",
        ] {
            assert!(is_library(file, "f"), "{file}");
        }
        for file in ["/home/me/torch/train.py", "models/net.py", "__main__.py", "<string>"] {
            assert!(!is_library(file, "f"), "{file}");
        }
    }

    #[test]
    fn paths_lose_the_folders_that_say_nothing() {
        let installed = "/env/lib/python3.12/site-packages/torch/_tensor.py";
        assert_eq!(within_installation(installed), Some("torch/_tensor.py"));
        assert_eq!(within_installation("/usr/lib/python3.12/queue.py"), Some("queue.py"));
        let common = |files: &[&'static str]| common_folder(files.iter().copied());
        assert_eq!(common(&["/me/job/a.py", "b.py", "/me/job/net/c.py"]), "/me/job/");
        assert_eq!(common(&["/me/job/a.py", "/me/jobs/c.py"]), "/me/");
        assert_eq!(common(&["/me/a.py", "/you/c.py"]), "");
    }
}
