//! Finds the files to import, and sorts them into the runs that they tell of.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use wavetap_base::scratch::Scratch;
use wavetap_store::Recording;

use crate::format::{Finding, Format, detect};
use crate::readers::rocprofv3::csv::Table;
use crate::{Error, Result, workload};

const MOST_FOLDER_DEPTH: u32 = 6;
/// So that a mistaken `/` or `~` is refused, not searched.
const MOST_UNKNOWN_FILES: usize = 1000;
const NAMED_IN_MESSAGES: usize = 3;

/// Tools name a run's files by a prefix and one of these.
const SUFFIXES: [&str; 24] = [
    "cuda_gpu_trace",
    "cuda_api_trace",
    "nvtx_pushpop_trace",
    "gputrace",
    "cudaapitrace",
    "nvtxpptrace",
    "results",
    "agent_info",
    "counter_collection",
    "kernel_trace",
    "memory_copy_trace",
    "hip_api_trace",
    "hsa_api_trace",
    "marker_api_trace",
    "rccl_api_trace",
    "rocdecode_api_trace",
    "rocjpeg_api_trace",
    "scratch_memory_trace",
    "memory_allocation_trace",
    "pc_sampling_host_trap",
    "pc_sampling_stochastic",
    "hcc_ops_trace",
    "roctx_trace",
    "async_copy_trace",
];

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    pub format: Format,
}

impl File {
    /// The process that its name says it is of, such as `77_`, with its folder.
    pub fn owner(&self) -> Option<(PathBuf, String)> {
        let (folder, _, prefix) = run_key(self)?;
        let owner = prefix?.split('/').next()?.to_owned();
        owner.starts_with(|c: char| c.is_ascii_digit()).then_some((folder, owner))
    }
}

#[derive(Default)]
pub struct Survey {
    /// The files of each run, which are of one tool, in the order to read them.
    pub runs: Vec<Vec<File>>,
    pub workloads: Vec<PathBuf>,
    pub warnings: Vec<String>,
    files: Vec<File>,
    /// By device and inode.
    seen: BTreeSet<(u64, u64)>,
    unknown: Vec<PathBuf>,
    /// Hold the files that reports were converted to.
    converted: Vec<Scratch>,
    /// Why the first file that holds no records is of no use alone.
    useless: Option<Error>,
}

impl Survey {
    pub fn of(paths: &[PathBuf]) -> Result<Self> {
        let mut survey = Self::default();
        for path in paths {
            let before = (survey.files.len(), survey.workloads.len(), survey.warnings.len());
            survey.visit(path, 0)?;
            if path.is_dir()
                && before == (survey.files.len(), survey.workloads.len(), survey.warnings.len())
            {
                let problem = "it is not a recording, and has no file in a format that wavetap reads. `wavetap import --help` lists the formats";
                return Err(Error::file(path, problem));
            }
        }
        survey.sort_into_runs();
        if survey.runs.is_empty() && survey.workloads.is_empty() {
            let problem = "it describes the machine, and has no kernel, copy or call. Give the folder that it is in";
            let path = paths.first().map_or(Path::new(""), |path| path);
            return Err(survey.useless.unwrap_or_else(|| Error::file(path, problem)));
        }
        if !survey.unknown.is_empty() {
            let warning = format!(
                "skipped files in formats that wavetap does not read: {}.",
                list(&survey.unknown)
            );
            survey.warnings.push(warning);
        }
        Ok(survey)
    }

    /// Every file that will be read.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let in_workloads =
            self.workloads.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let files = self.runs.iter().flatten().map(|file| file.path.clone());
        files.chain(in_workloads.map(|entry| entry.path()))
    }

    pub fn bytes(&self) -> u64 {
        self.paths().flat_map(|path| path.metadata()).map(|file| file.len()).sum()
    }

    fn visit(&mut self, path: &Path, depth: u32) -> Result<()> {
        let is_named = depth == 0;
        let metadata = match path.metadata() {
            Err(_) if !is_named => return self.pass_over(path, is_named, ""),
            metadata => metadata.map_err(|cause| Error::read(path, cause))?,
        };
        if !self.seen.insert((metadata.dev(), metadata.ino())) {
            self.warnings.extend(
                is_named.then(|| format!("{} was given twice, and read once.", path.display())),
            );
            return Ok(());
        }
        if metadata.is_dir() {
            return self.visit_folder(path, depth);
        }
        if !metadata.is_file() {
            return self.pass_over(
                path,
                is_named,
                "a pipe or a device, which cannot be read twice. Save it as a file",
            );
        }
        match detect(path, is_named) {
            Ok(Finding::Readable(format)) => self.files.push(File { path: path.into(), format }),
            Ok(Finding::Companion(what)) => {
                if is_named && metadata.len() == 0 {
                    self.warnings.push(format!("{} is empty.", path.display()));
                }
                self.useless.get_or_insert(Error::file(path, format!("it is {what}")));
            }
            Ok(Finding::Report(tool)) => match tool.convert(path) {
                Ok((converted, folder)) => {
                    self.converted.push(folder);
                    self.visit(&converted, depth)?;
                }
                Err(error) if is_named => return Err(error),
                Err(error) => self.warnings.push(format!("{error}. It was passed over.")),
            },
            Ok(Finding::Unknown(what)) => self.pass_over(path, is_named, &what)?,
            Err(error) if is_named => return Err(error),
            Err(error) => self.warnings.push(format!("{error}. It was passed over.")),
        }
        Ok(())
    }

    fn visit_folder(&mut self, folder: &Path, depth: u32) -> Result<()> {
        if Recording::open(folder).is_ok() {
            return self.pass_over(
                folder,
                depth == 0,
                "a recording already. Give it to the other commands as it is",
            );
        }
        if workload::is_workload(folder) {
            self.workloads.push(folder.into());
            return Ok(());
        }
        let entries = match folder.read_dir() {
            Ok(entries) if depth < MOST_FOLDER_DEPTH => entries,
            Err(cause) if depth == 0 => return Err(Error::read(folder, cause)),
            _ => return self.pass_over(folder, false, ""),
        };
        let shown = entries
            .flatten()
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
        paths.sort_by_cached_key(|path| (natural_order(path), path.clone()));
        for path in paths {
            self.visit(&path, depth + 1)?;
            if self.unknown.len() > MOST_UNKNOWN_FILES {
                let problem = format!(
                    "it is not a recording, and over {MOST_UNKNOWN_FILES} files that are no profiler's were found. Give the profiler's files themselves"
                );
                return Err(Error::file(folder, problem));
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, path: &Path, is_named: bool, what: &str) -> Result<()> {
        if is_named {
            return Err(Error::file(path, format!("it is {what}")));
        }
        self.unknown.push(path.into());
        Ok(())
    }

    fn sort_into_runs(&mut self) {
        let paths: BTreeSet<_> = self.files.iter().map(|file| file.path.clone()).collect();
        let (mut groups, mut group_of) = (Vec::<Vec<File>>::new(), BTreeMap::new());
        for file in std::mem::take(&mut self.files) {
            // `gunzip -k` leaves a file twice, under names that put both in one run.
            let is_gzip = file.path.extension().is_some_and(|extension| extension == "gz");
            if let Some(original) = paths.get(&file.path.with_extension("")).filter(|_| is_gzip) {
                self.note_repeat(&file.path, original);
                continue;
            }
            let group = run_key(&file)
                .map_or(groups.len(), |key| *group_of.entry(key).or_insert(groups.len()));
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push(file);
        }
        groups.into_iter().for_each(|group| self.add_group(group));
        // Of runs that turn out to be one, the first is kept. Others stay in the order that they were given.
        let fullness = |run: &Vec<File>| match run[0].format {
            Format::Chrome { .. } => 1,
            Format::Rocprof | Format::NsightStats(_) => 2,
            _ => 0,
        };
        let has_rival = |run: &Vec<File>| {
            matches!(
                run[0].format,
                Format::Roctracer
                    | Format::RocprofDatabase
                    | Format::Rpd
                    | Format::XPlane
                    | Format::Rocprof
                    | Format::NsightStats(_)
            )
        };
        if self.runs.iter().any(has_rival) {
            self.runs.sort_by_key(fullness);
        }
    }

    fn add_group(&mut self, mut files: Vec<File>) {
        files.sort_by_key(|file| file.format);
        let first = files[0].clone();
        // rocprofv3 writes one run in as many formats as it is asked for. The fullest comes first.
        let is_other_format = |file: &mut File| {
            std::mem::discriminant(&file.format) != std::mem::discriminant(&first.format)
        };
        for file in files.extract_if(.., is_other_format) {
            self.note_repeat(&file.path, &first.path);
        }
        // Renamed files are taken for one run only while no two are alike.
        let may_repeat = |format| {
            matches!(
                format,
                Format::Roctracer
                    | Format::Rocprofv3Csv(Table::Calls | Table::Allocations | Table::Other)
            )
        };
        let has_two_alike = files
            .windows(2)
            .any(|pair| pair[0].format == pair[1].format && !may_repeat(pair[0].format));
        let runs = if has_two_alike {
            files.into_iter().map(|file| vec![file]).collect()
        } else {
            vec![files]
        };
        let has_events = |file: &File| {
            !matches!(file.format, Format::Rocprofv3Csv(Table::Agents | Table::Other))
        };
        self.runs.extend(runs.into_iter().filter(|run| run.iter().any(has_events)));
    }

    fn note_repeat(&mut self, repeat: &Path, original: &Path) {
        self.warnings.push(format!(
            "skipped {}, whose name shows that it repeats {}.",
            repeat.display(),
            original.display()
        ));
    }
}

/// Files with the same key are of one run. `None` for a file that is a run by itself.
fn run_key(file: &File) -> Option<(PathBuf, bool, Option<String>)> {
    let name = file.path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let prefix = SUFFIXES.iter().find_map(|suffix| {
        let (prefix, rest) = name.rsplit_once(suffix)?;
        // What follows is more than an extension in `kernel_trace_rank1.csv`.
        Some(format!("{prefix}/{}", rest.split('.').next()?))
    });
    let may_share = match file.format {
        Format::Rocprofv3Csv(_) | Format::NsightStats(_) => true,
        format => prefix.is_some() && (format.is_rocprofv3() || format == Format::Roctracer),
    };
    let folder = std::path::absolute(&file.path).ok()?.parent()?.to_owned();
    may_share.then_some((folder, file.format.is_rocprofv3(), prefix))
}

/// Puts `rank2` before `rank10`.
fn natural_order(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let parts = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.into())).collect()
}

pub fn list(paths: &[PathBuf]) -> String {
    let named: Vec<_> =
        paths.iter().take(NAMED_IN_MESSAGES).map(|path| path.display().to_string()).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
