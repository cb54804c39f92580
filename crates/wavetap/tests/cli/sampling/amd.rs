use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::monitor::with_own_proc;
use super::{covers_time_without_a_break, monitor, steady_values};
use crate::rocm::Rocm;
use crate::support::{Place, build, ran};

const CARD: &str = "sys/bus/pci/drivers/amdgpu/0001:c3:02.1";
const FROM_SYSFS: &str =
    "compute_clock,2100000000.0 gpu_busy,97.0 memory_used,4096.0 power,550.25 temperature,71.5";

/// The files of an MI300, as the kernel's documentation gives them.
fn with_card(place: &Place, flags: &str) -> Command {
    let card = place.path(CARD);
    fs::create_dir_all(card.join("hwmon/hwmon3")).unwrap();
    for (file, text) in [
        ("vendor", "0x1002"),
        ("product_name", "AMD Instinct MI300X"),
        ("unique_id", "ab12cd34ef56"),
        ("gpu_busy_percent", "97"),
        ("mem_busy_percent", "N/A"),
        ("mem_info_vram_used", "4096"),
        ("hwmon/hwmon3/power1_average", ""),
        ("hwmon/hwmon3/power1_input", "550250000"),
        ("hwmon/hwmon3/temp2_input", "71500"),
        ("hwmon/hwmon3/freq1_input", "2100000000"),
        ("current_compute_partition", "SPX"),
        ("../bind", ""),
    ] {
        fs::write(card.join(file), format!("{text}\n")).unwrap();
    }
    let mut command =
        with_own_proc(place, monitor(place, &format!("-o rec --duration 0.3s {flags}")));
    // It has CAP_PERFMON alone.
    fs::create_dir_all(place.path("proc/self")).unwrap();
    fs::write(place.path("proc/self/status"), "CapEff:\t0000004000000000\n").unwrap();
    fs::write(place.path("proc/self/uid_map"), "   0    0 4294967295\n").unwrap();
    command.env("ROCM_PATH", place.path("rocm"));
    command
}

fn install_stand_in(place: &Place) {
    let headers = Rocm::hip_headers();
    let library = build(
        "stand-ins/rocprofiler",
        "libstand_in_rocprofiler.so",
        &["-shared", "-fPIC", "-Wno-deprecated-declarations", &headers],
    );
    fs::create_dir_all(place.path("rocm/lib")).unwrap();
    for name in ["librocprofiler-sdk.so.1", "libhsa-runtime64.so.1"] {
        symlink(&library, place.path("rocm/lib").join(name)).unwrap();
    }
}

#[test]
fn sysfs_alone_gives_levels_in_base_units() {
    let place = Place::new();
    ran(&mut with_card(&place, "--interval 1ms"))
        .succeeds()
        .says(&["rocprofiler-sdk 1.x (ROCm 7) was not found"]);
    assert_eq!(
        place.rows("SELECT name, uuid, api FROM devices WHERE device = 0"),
        ["AMD Instinct MI300X,GPU-0000ab12cd34ef56,hip"]
    );
    assert_eq!(steady_values(&place, 0).join(" "), FROM_SYSFS);
    assert_eq!(
        place.rows(
            "SELECT DISTINCT reason LIKE '%holds no number' FROM samples WHERE name = 'memory_busy'"
        ),
        ["1"]
    );
}

#[needs(hip)]
#[test]
fn the_sdks_totals_become_deltas_over_all_instances() {
    let place = Place::new();
    install_stand_in(&place);
    ran(&mut with_card(
        &place,
        "--interval 1ms --device-counters gpu_activity,waves,dram_*,SQ_INSTS",
    ))
    .succeeds();
    let read = 600 * (64 * 5 - 32 * 3 + 64 * 6);
    assert_eq!(
        steady_values(&place, 0).join(" "),
        format!("SQ_INSTS,5400.0 dram_read_bytes,{read}.0 gpu_activity,25.0 waves,1200.0")
    );
    covers_time_without_a_break(&place);
}

#[needs(hip)]
#[test]
fn what_the_sdk_refuses_is_named_and_sysfs_goes_on() {
    let place = Place::new();
    install_stand_in(&place);
    ran(&mut with_card(&place, "--device-counters *,TCC_HIT,TCC_MISS"))
        .succeeds()
        .says(&["more than one pass"]);
    assert_eq!(steady_values(&place, 0).join(" "), FROM_SYSFS);
    let place = Place::new();
    install_stand_in(&place);
    ran(&mut with_card(&place, "--device-counters GPU_UTIL"))
        .fails(&["GPU_UTIL is no device counter"]);
}

#[needs(hip)]
#[test]
fn gfx950s_widest_reads_are_taken_from_their_own_counter() {
    let place = Place::new();
    install_stand_in(&place);
    ran(with_card(&place, "--interval 1ms --device-counters dram_read_bytes").env("GFX950", "1"))
        .succeeds();
    let read = 600 * (64 * 5 - 32 * 3 + 64 * 10);
    assert_eq!(steady_values(&place, 0), [format!("dram_read_bytes,{read}.0")]);
}

#[needs(hip)]
#[test]
fn counts_that_would_be_too_low_are_not_taken() {
    for (file, text, phrase) in [
        ("proc/self/status", "CapEff:\t00000000a80425fb\n", "without CAP_PERFMON"),
        ("proc/self/uid_map", "0 1000 1\n", "without CAP_PERFMON"),
        (&format!("{CARD}/current_compute_partition"), "CPX\n", "partitions (CPX)"),
    ] {
        let place = Place::new();
        install_stand_in(&place);
        let mut command = with_card(&place, "--interval 1ms");
        fs::write(place.path(file), text).unwrap();
        ran(&mut command).succeeds().says(&[phrase]);
        assert_eq!(steady_values(&place, 0).join(" "), FROM_SYSFS);
        assert!(!place.path("locked").exists());
    }
}

#[needs(hip)]
#[test]
fn the_profiler_lock_is_taken_only_for_the_sdks_own_counters() {
    for (list, is_locked) in [("power,temp*", false), ("power,wav*", true), ("SQ_INSTS", true)] {
        let place = Place::new();
        install_stand_in(&place);
        ran(&mut with_card(&place, &format!("--device-counters {list}"))).succeeds();
        assert_eq!(place.path("locked").exists(), is_locked, "{list}");
    }
}
