//! What the tests on AMD share: two releases of AMD's real runtimes, and the stand-in for its kernel driver.

use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::support::{BUILDS, Place, WAVETAP, build, ran, repository};

static DRIVER: LazyLock<String> = LazyLock::new(|| {
    let folder = Path::new(BUILDS).join("driver");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--profile", "stand-in", "--package", "stand-in-kfd", "--target-dir"]);
    ran(cargo.arg(&folder).current_dir(repository(""))).succeeds();
    folder.join("stand-in/libstand_in_kfd.so").display().to_string()
});

fn tools(path: &str) -> String {
    repository("target/test-tools").join(path).display().to_string()
}

#[derive(Clone, Copy)]
pub struct Rocm {
    pub major: u32,
    /// As `STAND_IN_GPUS` lists them.
    gpus: &'static str,
    executes: bool,
}

impl Rocm {
    pub const SIX: Self = Self { major: 6, gpus: "gfx90a", executes: false };
    pub const SEVEN: Self = Self { major: 7, ..Self::SIX };

    /// Kernels are run, where they would otherwise only take 10 ns for each work-item along x.
    pub fn executing_on(self, gpus: &'static str) -> Self {
        Self { gpus, executes: true, ..self }
    }

    /// Those that this release knows, and whose code wavetap can follow.
    pub fn architectures(self) -> &'static [&'static str] {
        &["gfx90a", "gfx942", "gfx950"][..if self.major == 6 { 2 } else { 3 }]
    }

    fn libraries(self) -> String {
        tools(if self.major == 6 { "hip/lib" } else { "rocm-7/usr/lib/x86_64-linux-gnu" })
    }

    /// HIP 7.1's, which suit programs for either release.
    pub fn hip_headers() -> String {
        format!("-isystem{}", tools("hip/include-7"))
    }

    pub fn hsa_headers(self) -> [String; 3] {
        let folder = tools(if self.major == 6 { "hip/include" } else { "rocm-7/usr/include" });
        [
            "-DAMD_INTERNAL_BUILD".into(),
            format!("-idirafter{folder}"),
            format!("-isystem{folder}/hsa"),
        ]
    }

    /// conda-forge has no ROCTx, so a stand-in serves there.
    pub fn roctx(self) -> String {
        match self.major {
            6 => build(
                "stand-ins/roctx",
                "libroctx64.so.4",
                &[&Self::hip_headers(), "-shared", "-fPIC"],
            ),
            _ => format!("{}/libroctx64.so.4", self.libraries()),
        }
    }

    /// Each release brings a C++ runtime that is newer than the linker's, and 7.2 a C library too.
    fn linking(self) -> String {
        let folder = self.libraries();
        let loader = if self.major == 6 {
            String::new()
        } else {
            format!(",--dynamic-linker={folder}/ld-linux-x86-64.so.2")
        };
        format!("-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{folder}{loader}")
    }

    /// Builds a program of `tests/programs` that uses the named libraries of this release.
    pub fn build(self, source: &str, output: &str, libraries: &[&str], flags: &[&str]) -> String {
        let libraries = libraries.iter().map(|name| format!("{}/lib{name}", self.libraries()));
        let own = Vec::from_iter(libraries.chain([self.linking()]));
        let flags = Vec::from_iter(own.iter().map(String::as_str).chain(flags.iter().copied()));
        build(source, &format!("rocm-{}/{output}", self.major), &flags)
    }

    pub fn build_hip(self, source: &str, output: &str, flags: &[&str]) -> String {
        let libraries = ["amdhip64", "hiprtc"].map(|name| format!("{name}.so.{}", self.major));
        let (headers, roctx) = (Self::hip_headers(), self.roctx());
        self.build(
            source,
            output,
            &libraries.each_ref().map(String::as_str),
            &[&[&*headers, &roctx], flags].concat(),
        )
    }

    /// Builds a program with Debian's hipcc, for every architecture. It runs on ROCm 7.2.
    pub fn hipcc(source: &str, output: &str, flags: &[&str]) -> String {
        static BUILT: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let (tree, program) = (tools("rocm-7"), format!("{BUILDS}/hipcc-{output}"));
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !built.contains(&program) {
            let mut hipcc = Command::new(format!("{tree}/usr/bin/hipcc"));
            hipcc
                .env("HIP_CLANG_PATH", format!("{tree}/usr/lib/llvm-22/bin"))
                .env("ROCM_PATH", format!("{tree}/usr"));
            hipcc.args([
                format!("--sysroot={tree}"),
                format!("--rocm-path={tree}/usr"),
                Self::SEVEN.linking(),
            ]);
            hipcc.arg(format!(
                "--rocm-device-lib-path={tree}/usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode"
            ));
            hipcc.args(
                Self::SEVEN.architectures().iter().map(|name| format!("--offload-arch={name}")),
            );
            hipcc.args(["-fuse-ld=lld", "-O2", "-x", "hip", "-o", &program]).args(flags);
            ran(hipcc.arg(repository(&format!("tests/programs/{source}")))).succeeds();
            built.push(program.clone());
        }
        program
    }

    /// The words, after `env`, that run one of the system's own programs with this release's libraries.
    pub fn under_loader(self, program: &str) -> Vec<String> {
        let folder = self.libraries();
        match self.major {
            6 => vec![format!("LD_LIBRARY_PATH={folder}"), program.into()],
            _ => vec![
                format!("{folder}/ld-linux-x86-64.so.2"),
                "--library-path".into(),
                folder,
                program.into(),
            ],
        }
    }

    /// A wavetap that can itself load this release.
    pub fn wavetap(self, place: &Place) -> Command {
        let mut wavetap = place.command(WAVETAP);
        if self.major == 7 {
            let (copy, folder) = (place.path("wavetap"), self.libraries());
            std::fs::copy(WAVETAP, &copy).unwrap();
            let loader = format!("{folder}/ld-linux-x86-64.so.2");
            for flags in
                [&["--set-interpreter", &loader][..], &["--force-rpath", "--set-rpath", &folder]]
            {
                ran(place.command("patchelf").args(flags).arg(&copy)).succeeds();
            }
            wavetap = place.command(copy);
        } else {
            wavetap.env("ROCM_PATH", tools("hip"));
        }
        self.with_driver(wavetap)
    }

    /// The command that runs a script of `tests/programs` with Triton.
    pub fn triton(self, script: &str) -> Vec<String> {
        let variables = [
            format!("PYTHONPATH={}", tools("hip/python")),
            format!("TRITON_LIBHIP_PATH={}/libamdhip64.so.{}", self.libraries(), self.major),
            format!("TRITON_CACHE_DIR={BUILDS}/triton"),
        ];
        let script = repository(&format!("tests/programs/{script}")).display().to_string();
        [&["env".into()], &variables[..], &self.under_loader(&tools("bin/python")), &[script]]
            .concat()
    }

    pub fn with_driver(self, mut command: Command) -> Command {
        let kernels = if self.executes { "execute" } else { "time" };
        command
            .env("LD_PRELOAD", &*DRIVER)
            .env("STAND_IN_GPUS", self.gpus)
            .env("STAND_IN_KERNELS", kernels);
        // `--memory` then leaves Oclgrind out, as on most machines with an AMD GPU.
        command.env("WAVETAP_OCLGRIND", "/nonexistent");
        command
    }

    /// Records a mode of `hip.c`.
    pub fn record(self, place: &Place, flags: &[&str], mode: &[&str]) -> Command {
        let program = self.build_hip("hip", "hip", &[]);
        self.with_driver(place.record(flags, &[&[program.as_str()], mode].concat()))
    }
}
