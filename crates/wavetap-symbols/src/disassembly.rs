//! The instructions of a cubin's functions, from NVIDIA's `nvdisasm`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use wavetap_base::text;

const TOOLKIT_VARIABLES: [&str; 3] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
/// Where NVIDIA's and Triton's Python packages keep it, under `site-packages`.
const PACKAGE_FOLDERS: [&str; 2] = ["nvidia/cu13/bin", "triton/backends/nvidia/bin"];

#[derive(Clone, PartialEq, Debug)]
pub struct Instruction {
    /// From the start of its function.
    pub offset: u64,
    /// Such as `@P0 BRA 0x160`: a branch names its target by its offset.
    pub text: String,
}

pub struct Disassembler(PathBuf);

impl Disassembler {
    pub const PROGRAM: &str = "nvdisasm";

    /// Looks on the `PATH`, in the CUDA toolkit, and in or above each of `near`. Those are paths
    /// that the program uses, such as its CUPTI's, which may be among Python packages.
    pub fn find(near: &[PathBuf]) -> Option<Self> {
        let named = TOOLKIT_VARIABLES.into_iter().filter_map(std::env::var_os).map(PathBuf::from);
        let toolkits = named.chain(["/usr/local/cuda".into()]).filter(|root| root.is_absolute());
        let packages = near.iter().flat_map(|path| path.ancestors()).filter(|folder| {
            folder.ends_with("site-packages") || folder.ends_with("dist-packages")
        });
        let folders = toolkits
            .map(|root| root.join("bin"))
            .chain(packages.flat_map(|root| PACKAGE_FOLDERS.map(|folder| root.join(folder))));
        let mut candidates = [PathBuf::from(Self::PROGRAM)]
            .into_iter()
            .chain(folders.map(|folder| folder.join(Self::PROGRAM)));
        candidates.find_map(|candidate| which::which(candidate).ok()).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// By function, in order of their offsets. A function that the module lacks is left out, unless the module has just one.
    pub fn instructions(
        &self,
        cubin: &[u8],
        functions: &[&str],
    ) -> io::Result<BTreeMap<String, Vec<Instruction>>> {
        let module = object::File::parse(cubin).map_err(io::Error::other)?;
        let code =
            Vec::from_iter(module.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text));
        // cuBLAS loads one image under several names, and CUPTI's checksum does not tell those apart.
        let only = match Vec::from_iter(code.iter().filter(|symbol| symbol.is_global()))[..] {
            [only] => Some(only),
            _ => None,
        };
        let wanted = Vec::from_iter(functions.iter().filter_map(|&name| {
            Some((name, code.iter().find(|symbol| symbol.name() == Ok(name)).or(only)?))
        }));
        if wanted.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut file = tempfile::Builder::new().prefix("wavetap-").suffix(".cubin").tempfile()?;
        file.write_all(cubin)?;
        let mut listings = BTreeMap::new();
        // Asked for several of a library's functions at once, `nvdisasm` can leave some out.
        for (wanted_name, symbol) in wanted {
            // Functions with the same code may share a section, which is named for one of them.
            let section =
                symbol.section_index().and_then(|index| module.section_by_index(index).ok());
            let owner = section
                .and_then(|section| section.name().ok()?.strip_prefix(".text.").map(String::from));
            let mut listed = self.list(file.path(), &symbol.index().0.to_string())?;
            let name = symbol.name().map_err(io::Error::other)?;
            let own = listed.remove(name).or_else(|| listed.remove(&owner?));
            listings.extend(own.map(|instructions| (wanted_name.to_owned(), instructions)));
        }
        Ok(listings)
    }

    fn list(&self, cubin: &Path, index: &str) -> io::Result<BTreeMap<String, Vec<Instruction>>> {
        let output = Command::new(&self.0)
            .args(["--print-code", "--no-dataflow", "--cuda-function-index", index])
            .arg(cubin)
            .stdin(Stdio::null())
            .output()?;
        if !output.status.success() {
            let said = text::of_bytes(&output.stderr);
            let said = said.lines().next().map_or(output.status.to_string(), String::from);
            return Err(io::Error::other(format!("{} failed: {said}", self.0.display())));
        }
        Ok(parse(&text::of_bytes(&output.stdout)))
    }
}

fn parse(listing: &str) -> BTreeMap<String, Vec<Instruction>> {
    let functions = listing.split(".section\t.text.").skip(1).filter_map(|section| {
        let (name, body) = section.split_once(',')?;
        Some((name.into(), parse_function(body)))
    });
    functions.collect()
}

fn parse_function(body: &str) -> Vec<Instruction> {
    let (mut instructions, mut offset_of) = (Vec::new(), HashMap::default());
    let mut labels = Vec::new();
    for line in body.lines().map(str::trim) {
        if let Some(instruction) = parse_instruction(line) {
            offset_of.extend(labels.drain(..).map(|label| (label, instruction.offset)));
            instructions.push(instruction);
        } else if let Some(label) = line.strip_suffix(':') {
            labels.push(label);
        }
    }
    for Instruction { text, .. } in &mut instructions {
        let Some((before, rest)) = text.split_once("`(") else { continue };
        let Some((label, after)) = rest.split_once(')') else { continue };
        let target = offset_of.get(label).map_or(label.into(), |offset| format!("{offset:#x}"));
        *text = format!("{before}{target}{after}");
    }
    // The rest only pads the function.
    while instructions.pop_if(|last| last.text == "NOP").is_some() {}
    instructions
}

fn parse_instruction(line: &str) -> Option<Instruction> {
    let (offset, rest) = line.strip_prefix("/*")?.split_once("*/")?;
    let words = Vec::from_iter(rest.trim_end_matches(';').split_whitespace());
    Some(Instruction { offset: u64::from_str_radix(offset, 16).ok()?, text: words.join(" ") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_gives_instructions_whose_branches_name_offsets() {
        let functions = parse(include_str!("../../../tests/fixtures/captures/inlined.sass"));
        assert_eq!(Vec::from_iter(functions.keys()), ["_Z7branchyPKfPfi"]);
        let instructions = &functions["_Z7branchyPKfPfi"];
        let at = |offset| &instructions.iter().find(|one| one.offset == offset).unwrap().text;
        assert_eq!(at(0xa0), "LDG.E R2, desc[UR6][R2.64]");
        assert_eq!([at(0x100), at(0x150)], ["@P0 BRA 0x160", "@!P0 BRA 0x120"]);
        assert_eq!(instructions.len(), 26);
    }

    #[test]
    fn a_disassembler_that_fails_is_named() {
        let cubin = include_bytes!("../../../tests/fixtures/captures/inlined.cubin");
        let failing = Disassembler("/bin/false".into());
        let error = failing.instructions(cubin, &["_Z7branchyPKfPfi"]).unwrap_err();
        assert!(error.to_string().starts_with("/bin/false failed"), "{error}");
        assert!(failing.instructions(cubin, &[]).unwrap().is_empty());
    }
}
