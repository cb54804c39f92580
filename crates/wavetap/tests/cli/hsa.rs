//! HSA's calls, copies and queues, on AMD's real ROCr over the stand-in driver.

use std::fmt::Write;
use std::fs;
use std::mem::offset_of;
use std::process::Command;

use wavetap_vendor::rocm::dispatch::Packet;
use wavetap_vendor::rocm::hsa::{self, CORE_FUNCTIONS, FUNCTIONS, PointerInfo, attribute, loader};

use crate::rocm::Rocm;
use crate::support::{Place, build, ran};

pub fn program(rocm: Rocm) -> String {
    let libraries = ["hsa-runtime64.so.1", &format!("hiprtc.so.{}", rocm.major)];
    rocm.build("hsa.cpp", "hsa", &libraries, &rocm.hsa_headers().each_ref().map(String::as_str))
}

fn record(rocm: Rocm, place: &Place, flags: &[&str], mode: &[&str]) -> Command {
    rocm.with_driver(place.record(flags, &[&[program(rocm).as_str()], mode].concat()))
}

#[each_rocm]
fn calls_and_copies_are_recorded_and_the_programs_signal_still_fires(rocm: Rocm) {
    let place = Place::new();
    ran(&mut record(rocm.executing_on("gfx90a"), &place, &["--hsa"], &["copies"])).succeeds();
    assert_eq!(
        place.rows(
            "SELECT kind, bytes, a.name, d.architecture FROM copies c JOIN api_calls a USING (process, correlation_id, tid)
             JOIN devices d USING (device) WHERE c.start_ns >= a.start_ns AND c.end_ns > c.start_ns ORDER BY bytes"
        ),
        [
            "host_to_device,1000,hsa_amd_memory_async_copy,gfx90a",
            "device_to_host,2000,hsa_amd_memory_async_copy_on_engine,gfx90a",
            "host_to_device,3000,hsa_amd_memory_async_copy,gfx90a",
        ]
    );
    assert_eq!(
        place.rows("SELECT DISTINCT domain, name, status FROM api_calls WHERE status IS NOT 0"),
        ["hsa,hsa_amd_memory_async_copy,4097", "hsa,hsa_signal_wait_scacquire,"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn it_is_traced_only_on_request(rocm: Rocm) {
    let (rocm, unasked, place) = (rocm.executing_on("gfx90a"), Place::new(), Place::new());
    ran(&mut record(rocm, &unasked, &[], &["copies"])).succeeds();
    assert_eq!(unasked.count("processes"), 0);
    ran(&mut record(rocm, &place, &["--api", "hsa_signal_create"], &["copies"])).succeeds();
    assert_eq!(
        (place.rows("SELECT name FROM api_calls"), place.count("copies WHERE tid IS NOT NULL")),
        (vec!["hsa_signal_create".into()], 3)
    );
}

#[each_rocm]
fn kernels_dispatched_outside_hip_are_timed_and_the_program_keeps_its_own_times(rocm: Rocm) {
    let place = Place::new();
    // Over the stand-in driver, ROCm 7.2 cannot be started twice, traced or not.
    let mode = [if rocm.major == 6 { "restarted" } else { "kernels" }, "600"];
    let untraced = ran(rocm.with_driver(place.command(program(rocm))).args(mode)).succeeds();
    let traced = ran(&mut record(rocm, &place, &["--hsa"], &mode)).succeeds();
    assert_eq!((traced.numbers().len(), traced.numbers()), (200, untraced.numbers()));
    assert_eq!(
        place.rows(
            "SELECT name, block_x, registers, shared_bytes, dynamic_shared_bytes, count(*), count(DISTINCT grid_x) FROM kernels
             WHERE end_ns - start_ns = 10 * global_x AND tid IS NOT NULL GROUP BY 1, 2, 3, 4, 5"
        ),
        ["spread,64,8,400,100,600,7"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn kernels_outside_hip_are_awaited_at_exit_and_can_be_inspected(rocm: Rocm) {
    let place = Place::new();
    ran(&mut record(rocm.executing_on("gfx90a"), &place, &["--memory"], &["no-wait", "500"]))
        .succeeds();
    assert_eq!((place.count("kernels"), place.count("api_calls")), (500, 0));
    assert_eq!(
        place.rows("SELECT line, requests, needed, used FROM memory_sites WHERE space = 'global' ORDER BY dispatch_id"),
        ["6,1,2,64", "6,2,4,128", "6,3,6,192"]
    );
    place.lost_nothing();
}

#[each_rocm]
fn hips_kernels_gain_what_its_hook_lacks_and_are_not_counted_twice(rocm: Rocm) {
    let place = Place::new();
    ran(&mut rocm.record(&place, &["--hsa"], &["branching-graph", "10"])).succeeds();
    assert_eq!(
        place.rows(
            "SELECT k.name, grid_x, block_x, registers, shared_bytes, a.name, count(*) FROM kernels k
             JOIN api_calls a USING (process, correlation_id) WHERE k.end_ns - k.start_ns = 10 * global_x GROUP BY grid_x"
        ),
        [1, 2, 3].map(|grid| format!("tick,{grid},64,8,0,hipGraphLaunch,10"))
    );
    assert_eq!((place.count("kernels"), place.count("copies")), (30, 20));
    place.lost_nothing();
}

#[needs(hip)]
#[test]
fn the_tool_is_loaded_even_beside_one_of_rocprofiler_sdks() {
    let variable = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
    ran(&mut Place::new().record(&["--hsa", "--quiet"], &["env"]))
        .succeeds()
        .prints(&[&format!("{variable}=1")]);
}

#[needs(hip)]
#[test]
fn tables_of_an_unknown_version_are_left_alone() {
    let (place, headers) = (Place::new(), Rocm::SIX.hsa_headers());
    let host = build("hsa_tool_host.cpp", "hsa_tool_host", &headers.each_ref().map(String::as_str));
    ran(&mut place.record(&["--hsa"], &[&host]))
        .succeeds()
        .says(&["HSA was not traced", "rocprofv3"]);
    assert_eq!(place.count("api_calls"), 0);
}

#[each_rocm]
fn the_tables_and_constants_are_the_headers(rocm: Rocm) {
    let place = Place::new();
    let mut source = String::from(
        "#include <hsa/hsa_api_trace.h>\n#include <hsa/hsa_ven_amd_loader.h>\n#include <type_traits>\n
         template <class R, class... A> constexpr int words(R (*)(A...)) {
           return ((sizeof(A) <= 8 && !std::is_floating_point_v<A>) && ...) ? sizeof...(A) : -1;
         }\n",
    );
    for (index, (name, count)) in FUNCTIONS.iter().enumerate() {
        let (table, index) = index
            .checked_sub(CORE_FUNCTIONS)
            .map_or(("CoreApiTable", index), |index| ("AmdExtTable", index));
        writeln!(source, "static_assert(offsetof({table}, {name}_fn) == {} && words({table}{{}}.{name}_fn) == {count});", 16 + 8 * index).unwrap();
    }
    for (name, value) in [
        ("HSA_API_TABLE_MAJOR_VERSION", hsa::ROOT_MAJOR),
        ("HSA_AMD_EXT_API_TABLE_MAJOR_VERSION", hsa::TABLE_MAJOR),
        ("HSA_AGENT_INFO_WAVEFRONT_SIZE", attribute::WAVE_SIZE),
        ("HSA_AGENT_INFO_WORKGROUP_MAX_SIZE", attribute::MAX_GROUP_SIZE),
        ("HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT", attribute::COMPUTE_UNITS),
        ("HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY", attribute::CLOCK_MEGAHERTZ),
        ("HSA_AMD_AGENT_INFO_DRIVER_NODE_ID", attribute::NODE),
        ("HSA_AMD_AGENT_INFO_PRODUCT_NAME", attribute::PRODUCT),
        ("HSA_AMD_AGENT_INFO_UUID", attribute::UUID),
        ("HSA_QUEUE_TYPE_COOPERATIVE", hsa::COOPERATIVE_QUEUE),
        ("offsetof(hsa_queue_t, id)", hsa::QUEUE_ID_OFFSET as u32),
        ("offsetof(hsa_amd_pointer_info_t, agentOwner)", offset_of!(PointerInfo, owner) as u32),
        (
            "offsetof(hsa_kernel_dispatch_packet_t, completion_signal)",
            offset_of!(Packet, signal) as u32,
        ),
        ("sizeof(hsa_ven_amd_loader_1_01_pfn_t)", 8 * loader::FUNCTIONS as u32),
        ("HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA", loader::LOAD_DELTA as u32),
    ] {
        writeln!(source, "static_assert({name} == {value});").unwrap();
    }
    fs::write(place.path("tables.cpp"), source).unwrap();
    ran(place
        .command("c++")
        .args(["-std=c++17", "-fsyntax-only", "tables.cpp"])
        .args(rocm.hsa_headers()))
    .succeeds();
}
