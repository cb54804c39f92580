//! Puts Oclgrind, with wavetap's plugin, in place of the OpenCL platform.
//!
//! Oclgrind's interface is C++ and changes with its LLVM, so the plugin is built here on first use.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use wavetap_base::terminal::message;

use crate::{Error, Result};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../oclgrind/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] =
    sources!("plugin.cpp", "driver.h", "group.h", "messages.h", "progress.h", "wave.h");
const DRIVER: &str = "liboclgrind-rt-icd.so";
const DRIVER_VARIABLE: &str = "WAVETAP_OCLGRIND";
const PLUGIN: &str = "libwavetap_oclgrind.so";
const PLUGINS_VARIABLE: &str = "OCLGRIND_PLUGINS";
/// Set unless the user has.
const DEFAULTS: [(&str, &str); 3] = [
    // Kernels written for a GPU exceed Oclgrind's own limits.
    ("OCLGRIND_LOCAL_MEM_SIZE", "65536"),
    ("OCLGRIND_CONSTANT_MEM_SIZE", "67108864"),
    // A cached binary has no source to show.
    ("PYOPENCL_NO_CACHE", "1"),
];

/// Gives the variables to set, and tells the user.
pub fn prepare(agent: &Path) -> Result<Vec<(OsString, OsString)>> {
    let driver = find_driver().map_err(Error::Oclgrind)?;
    let folder = agent.with_file_name(format!("oclgrind-{:08x}", fingerprint(&driver)?));
    if !folder.join(PLUGIN).exists() {
        message("building the plugin for Oclgrind, which is needed only once");
        build(&driver, &folder).map_err(Error::Oclgrind)?;
    }
    message(
        "OpenCL kernels will run on the Oclgrind simulator, in place of this machine's OpenCL \
         platforms. It is slow, so use a small input. Its times say nothing about a GPU's",
    );

    // An enclosing `wavetap record` gives way to this one.
    let plugins = env::var_os(PLUGINS_VARIABLE).unwrap_or_default();
    let others = env::split_paths(&plugins)
        .filter(|path| !path.as_os_str().is_empty() && !path.ends_with(PLUGIN));
    let plugins = env::join_paths(others.chain([folder.join(PLUGIN)])).map_err(io::Error::other)?;
    let mut variables =
        vec![(PLUGINS_VARIABLE.into(), plugins), ("OCL_ICD_VENDORS".into(), folder.into())];
    let unset = DEFAULTS.iter().filter(|(name, _)| env::var_os(name).is_none());
    variables.extend(unset.map(|(name, value)| (name.into(), value.into())));
    Ok(variables)
}

/// Beside an `oclgrind` on the path, or where packages put it.
fn find_driver() -> Result<PathBuf, String> {
    if let Some(named) = env::var_os(DRIVER_VARIABLE).filter(|named| !named.is_empty()) {
        let found = fs::canonicalize(&named).ok().filter(|path| path.is_file());
        let named = named.display();
        return found.ok_or(format!(
            "{DRIVER_VARIABLE} is {named}, which is not a file. Give the path of Oclgrind's {DRIVER}"
        ));
    }
    let programs = which::which_all("oclgrind").into_iter().flatten();
    let prefixes = programs.map(|path| path.with_file_name(".."));
    let prefixes = prefixes.chain(["/usr".into(), "/usr/local".into()]);
    let folders = prefixes.flat_map(|prefix| {
        ["lib/oclgrind", "lib", "lib64/oclgrind", "lib64"].map(|folder| prefix.join(folder))
    });
    folders.into_iter().find_map(|folder| folder.join(DRIVER).canonicalize().ok()).ok_or(format!(
        "--memory needs an NVIDIA GPU for CUDA, an AMD GPU for HIP, or Oclgrind for OpenCL, which was not found. {}, or \
         set {DRIVER_VARIABLE} to the path of {DRIVER}",
        packages("14")
    ))
}

fn packages(llvm_version: &str) -> String {
    format!("On Debian, run `apt install oclgrind liboclgrind-dev llvm-{llvm_version}-dev g++`")
}

/// Changes when the plugin must be built again.
fn fingerprint(driver: &Path) -> io::Result<u32> {
    let (mut hash, file) = (crc32fast::Hasher::new(), fs::metadata(driver)?);
    SOURCES.iter().for_each(|(_, text)| hash.update(text.as_bytes()));
    hash.update(driver.as_os_str().as_bytes());
    hash.update(format!("{} {}", file.size(), file.mtime()).as_bytes());
    Ok(hash.finalize())
}

/// Its standard output, or what went wrong.
fn output_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|cause| format!("cannot run {program}: {cause}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let first = errors.lines().find(|line| line.contains("error")).or(errors.lines().next());
    Err(format!("{program} failed: {}", first.map_or(output.status.to_string(), String::from)))
}

/// Oclgrind's core, and the LLVM that it was built with, unless that is inside it.
fn dependencies(driver: &Path) -> Result<Vec<PathBuf>, String> {
    let listing = output_of(Command::new("ldd").arg(driver))?;
    let paths = listing.lines().filter_map(|line| {
        let (name, place) = line.trim().split_once(" => ")?;
        let is_wanted = name.starts_with("liboclgrind") || name.starts_with("libLLVM");
        Some(PathBuf::from(place.rsplit_once(" (")?.0)).filter(|_| is_wanted)
    });
    Ok(paths.collect())
}

/// The first number in a name such as `libLLVM-14.so.1` or `libLLVM.so.18.1`.
fn llvm_version(library: &Path) -> Option<&str> {
    let rest = library.file_name()?.to_str()?.strip_prefix("libLLVM")?;
    rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())
}

/// The folder appears whole, since other ranks may be building it too.
fn build(driver: &Path, folder: &Path) -> Result<(), String> {
    let unwritable = |cause: io::Error| {
        format!(
            "cannot write {}: {cause}. Set XDG_CACHE_HOME to a folder of yours",
            folder.display()
        )
    };
    let staged = tempfile::tempdir_in(folder.with_file_name("")).map_err(unwritable)?;
    let registration = [folder.join(PLUGIN).as_os_str().as_bytes(), b"\n"].concat();
    fs::write(staged.path().join("oclgrind.icd"), registration).map_err(unwritable)?;
    for (name, text) in SOURCES {
        fs::write(staged.path().join(name), text).map_err(unwritable)?;
    }

    let libraries = dependencies(driver).map_err(|problem| {
        format!("{} is not a library that can be loaded: {problem}", driver.display())
    })?;
    let version = libraries.iter().find_map(|library| llvm_version(library));
    compile(driver, &libraries, version, staged.path()).map_err(|problem| {
        format!(
            "cannot build the plugin for Oclgrind: {problem}. It needs a C++ compiler, and the headers \
             of Oclgrind 21.10 or later and of its LLVM. {}",
            packages(version.unwrap_or("N"))
        )
    })?;
    match fs::rename(staged.path(), folder) {
        Err(cause) if !folder.join(PLUGIN).exists() => Err(unwritable(cause)),
        _ => Ok(()),
    }
}

fn compile(
    driver: &Path,
    libraries: &[PathBuf],
    llvm_version: Option<&str>,
    folder: &Path,
) -> Result<(), String> {
    let ask = |program: String| output_of(Command::new(program).arg("--includedir"));
    let versioned = llvm_version.and_then(|version| ask(format!("llvm-config-{version}")).ok());
    let llvm_headers = versioned.map_or_else(|| ask("llvm-config".into()), Ok)?;

    let named = shlex::split(&env::var("CXX").unwrap_or_default());
    let mut words = named.ok_or("CXX has a quote that is not closed")?.into_iter();
    let mut compiler = Command::new(words.next().unwrap_or("c++".into()));
    compiler.args(words).args(["-std=c++17", "-O1", "-shared", "-fPIC", "-fno-rtti"]);
    compiler.args(["-fvisibility=hidden", "-isystem", &llvm_headers]);
    let mut includes = driver.ancestors().map(|prefix| prefix.join("include"));
    if let Some(headers) = includes.find(|headers| headers.join("oclgrind/Plugin.h").exists()) {
        compiler.arg("-I").arg(headers);
    }
    compiler.arg(folder.join(SOURCES[0].0)).arg("-o").arg(folder.join(PLUGIN));
    // The loader finds Oclgrind's entry points among the plugin's dependencies, so they are all kept.
    compiler.arg("-Wl,--no-as-needed,-z,defs,-z,nodelete").arg("-ldl");
    for library in libraries.iter().map(PathBuf::as_path).chain([driver]) {
        compiler.arg(library).args(["-Xlinker", "-rpath", "-Xlinker"]).args(library.parent());
    }
    output_of(&mut compiler).map(drop)
}
