//! Chooses a CUPTI. Only one can work in a process, so one that is already loaded always wins.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use super::Cupti;
use crate::cuda_driver::VersionQuery;
use crate::loaded_paths;

/// Names the library to use when the program has loaded none.
pub const CUPTI_VARIABLE: &str = "WAVETAP_CUPTI";

/// Newest first.
const MAJORS: [u32; 2] = [13, 12];
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
const IN_SITE_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

/// Why each library that was found could not be used.
#[derive(Debug)]
pub struct NotFound(Vec<String>);

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0[..] {
            [] => write!(f, "NVIDIA's CUPTI library was not found")?,
            problems => write!(f, "no usable CUPTI was found ({})", problems.join("; "))?,
        }
        write!(
            f,
            ". Install the CUDA toolkit, or `pip install nvidia-cuda-cupti` (`nvidia-cuda-cupti-cu12` for \
             a CUDA 12 driver), or set {CUPTI_VARIABLE} to a libcupti.so"
        )
    }
}

impl std::error::Error for NotFound {}

pub fn find() -> Result<Cupti, NotFound> {
    let loaded = loaded_paths();
    let is_cupti = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcupti"))
    };
    let mut candidates: Vec<PathBuf> = loaded.iter().filter(is_cupti).cloned().collect();
    if candidates.is_empty() {
        candidates
            .extend(env::var_os(CUPTI_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from));
    }
    let searching = candidates.is_empty();
    if searching {
        // A CUPTI cannot work with a driver from an earlier major release.
        let driver = VersionQuery::installed().and_then(|driver| driver.version());
        let folders = folders(&loaded);
        for major in
            MAJORS.into_iter().filter(|major| driver.is_none_or(|(newest, _)| *major <= newest))
        {
            let name = format!("libcupti.so.{major}");
            candidates.extend(
                folders.iter().map(|folder| folder.join(&name)).filter(|path| path.exists()),
            );
            candidates.push(name.into());
        }
    }

    let mut problems = Vec::new();
    for path in candidates {
        match Cupti::load(&path) {
            Ok(cupti) if MAJORS.contains(&cupti.version.release().0) => return Ok(cupti),
            Ok(cupti) => problems.push(format!(
                "{} is CUPTI {}, not 12 or 13",
                path.display(),
                cupti.version
            )),
            // A bare name only tries the system's search path.
            Err(_) if searching && path.is_relative() => {}
            Err(error) => problems.push(error.to_string()),
        }
    }
    Err(NotFound(problems))
}

/// Where to look: the program's own Python environment, then toolkits, then other environments.
fn folders(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let on_path = |program| {
        let folders = env::split_paths(&env::var_os("PATH")?).collect::<Vec<_>>();
        Some(folders.into_iter().find(|folder| folder.join(program).exists())?.parent()?.to_owned())
    };
    let own_sites =
        loaded.iter().filter_map(|path| path.ancestors().find(|folder| is_site(folder)));
    let mut own_sites: Vec<_> = own_sites.map(Path::to_owned).collect();
    own_sites.sort();
    own_sites.dedup();

    let mut toolkits: Vec<_> =
        ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable).collect();
    toolkits.extend(on_path("nvcc"));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    toolkits.extend(children(Path::new("/usr/local"), "cuda-"));

    let mut pythons: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).collect();
    pythons.extend(on_path("python3"));
    pythons.extend(variable("HOME").map(|home| home.join(".local")));
    pythons.push("/usr/local".into());
    let versions = pythons.iter().flat_map(|prefix| children(&prefix.join("lib"), "python3"));
    let other_sites =
        versions.flat_map(|version| children(&version, "")).filter(|folder| is_site(folder));

    let mut folders: Vec<_> =
        own_sites.iter().flat_map(|site| IN_SITE_PACKAGES.map(|part| site.join(part))).collect();
    folders.extend(toolkits.iter().flat_map(|toolkit| IN_TOOLKIT.map(|part| toolkit.join(part))));
    folders.extend(other_sites.flat_map(|site| IN_SITE_PACKAGES.map(|part| site.join(part))));
    folders
}

fn is_site(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

/// The entries whose names start with `prefix`, last in name order first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
