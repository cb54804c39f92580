//! The GPUs, and the files in which the driver describes them.

use std::ffi::CStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

const CHIPS: [(&str, &str); 3] = [
    (
        "gfx90a",
        "gfx_target_version 90010 device_id 29711 simd_count 416 array_count 8 cu_per_simd_array 14 num_xcc 1 lds_size_in_kb 64",
    ),
    (
        "gfx942",
        "gfx_target_version 90402 device_id 29857 simd_count 1216 array_count 32 cu_per_simd_array 10 num_xcc 8 lds_size_in_kb 64",
    ),
    (
        "gfx950",
        "gfx_target_version 90500 device_id 30112 simd_count 1024 array_count 32 cu_per_simd_array 9 num_xcc 8 lds_size_in_kb 160",
    ),
];
const OF_EVERY_NODE: &str = "cpu_core_id_base 0 gds_size_in_kb 0 hive_id 0 domain 0 mem_banks_count 1 p2p_links_count 0 \
     max_engine_clk_ccompute 2000";
const OF_EVERY_GPU: &str = "cpu_cores_count 0 local_mem_size 0 caches_count 2 io_links_count 1 max_waves_per_simd 8 \
     wave_front_size 64 simd_arrays_per_engine 1 simd_per_cu 4 max_slots_scratch_cu 32 vendor_id 4098 num_sdma_engines 2 \
     num_sdma_xgmi_engines 0 num_sdma_queues_per_engine 8 num_cp_queues 24 num_gws 64 max_engine_clk_fcompute 2100 \
     fw_version 177 sdma_fw_version 24";
/// ROCr insists on these for a CPU too.
const ZERO_FOR_A_CPU: &str = "simd_count caches_count simd_id_base max_waves_per_simd lds_size_in_kb num_gws wave_front_size \
     array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id \
     device_id location_id drm_render_minor num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues";
const LINK: &str = "type 2 version_major 0 version_minor 0 weight 20 min_latency 0 max_latency 0 min_bandwidth 0 \
     max_bandwidth 64000 recommended_transfer_size 0 flags 1";
const CACHE: &str = "cache_line_size 128 cache_lines_per_tag 1 association 4 latency 0 type 9";
/// Doorbells of 64 bits, ECC, and shared virtual memory.
const CAPABILITIES: u32 = 2 << 12 | 1 << 26 | 1 << 27;
pub const GPU_BYTES: u64 = 8 << 30;
pub const FIRST_GPU_ID: u32 = 1001;

/// Each one's architecture.
pub static GPUS: LazyLock<Vec<String>> = LazyLock::new(|| {
    env::var("STAND_IN_GPUS").unwrap_or("gfx90a".into()).split(',').map(Into::into).collect()
});

/// It is kept beside the library, and shared by every process with the same build of it and the same GPUs.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = own_path();
    let built = fs::metadata(&library).unwrap().mtime();
    let folder = library.with_file_name(format!("topologies/{built}-{}", GPUS.join("-")));
    if !folder.exists() {
        let draft = folder.with_extension(std::process::id().to_string());
        write(&draft);
        // Another process may have got there first.
        let _ = fs::rename(&draft, &folder).or_else(|_| fs::remove_dir_all(&draft));
    }
    folder
});

fn own_path() -> PathBuf {
    // SAFETY: the address is in this library, whose name the loader keeps.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_path as *const libc::c_void, &mut found);
        CStr::from_ptr(found.dli_fname).to_string_lossy().into_owned().into()
    }
}

fn write(folder: &Path) {
    // Two words go on each line.
    let put = |path: &str, words: &str| {
        let words: Vec<_> = words.split_whitespace().collect();
        let lines: String = words.chunks(2).map(|pair| pair.join(" ") + "\n").collect();
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, lines)).unwrap();
    };
    let link = |from: usize, number: usize, to: usize| {
        put(
            &format!("nodes/{from}/io_links/{number}/properties"),
            &format!("{LINK} node_from {from} node_to {to}"),
        );
    };
    let memory = |heap: u32, bytes: u64, width: u32| {
        format!("heap_type {heap} size_in_bytes {bytes} flags 0 width {width} mem_clk_max 1300")
    };
    put("initstate", "live");
    put("generation_id", "1");
    put("system_properties", "platform_oem 0 platform_id 0 platform_rev 0");

    // SAFETY: this only asks.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    let zeros = ZERO_FOR_A_CPU.replace(' ', " 0 ");
    put(
        "nodes/0/properties",
        &format!("{OF_EVERY_NODE} cpu_cores_count {cores} io_links_count {} {zeros} 0", GPUS.len()),
    );
    put("nodes/0/mem_banks/0/properties", &memory(0, 2 * GPU_BYTES, 64));
    put("nodes/0/gpu_id", "0");
    put("nodes/0/name", "host");
    for (index, architecture) in GPUS.iter().enumerate() {
        let (node, simd) = (index + 1, (index + 1) << 12);
        let (_, chip) = CHIPS
            .iter()
            .find(|(name, _)| name == architecture)
            .expect("STAND_IN_GPUS names known chips");
        let own = format!(
            "simd_id_base {simd} location_id {} drm_render_minor {} capability {CAPABILITIES} unique_id {}",
            node << 8,
            128 + index,
            0x0123_4567_89ab_cdef + index
        );
        let put = |file: &str, words: &str| put(&format!("nodes/{node}/{file}"), words);
        put("properties", &format!("{OF_EVERY_NODE} {OF_EVERY_GPU} {chip} {own}"));
        put("mem_banks/0/properties", &memory(1, GPU_BYTES, 8192));
        put("caches/0/properties", &format!("processor_id_low {simd} level 1 size 32 {CACHE}"));
        put("caches/1/properties", &format!("processor_id_low {simd} level 2 size 4096 {CACHE}"));
        put("name", "ip discovery");
        put("gpu_id", &(FIRST_GPU_ID + index as u32).to_string());
        link(0, index, node);
        link(node, 0, 0);
    }
}
