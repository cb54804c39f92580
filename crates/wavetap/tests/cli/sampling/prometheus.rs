//! The metrics, as Debian's promtool and Prometheus see them.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::monitor;
use super::nvidia::on_stand_in;
use crate::support::{Place, eventually, ran, repository};

fn tool(name: &str) -> std::path::PathBuf {
    repository(&format!("target/test-tools/servers/usr/bin/{name}"))
}

/// Is killed when the test ends, however it does.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Gives the address that it chose.
fn serve(place: &Place, mut command: Command) -> (Server, String) {
    let server =
        Server(command.stderr(fs::File::create(place.path("said")).unwrap()).spawn().unwrap());
    let address = || {
        Some(
            fs::read_to_string(place.path("said"))
                .ok()?
                .split_once("http://")?
                .1
                .split_once('/')?
                .0
                .to_owned(),
        )
    };
    eventually(|| address().is_some());
    (server, address().unwrap())
}

fn get(address: &str, path: &str) -> String {
    let mut response = String::new();
    let _ = TcpStream::connect(address).and_then(|mut stream| {
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut response)
    });
    response
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
}

#[test]
fn every_metric_passes_promtool_and_a_gap_withdraws_its_gauge() {
    let place = Place::new();
    let flags = "--listen 0 --interval 100ms --device-counters *,gr__cycles_active.sum";
    let (_server, address) = serve(&place, on_stand_in(&place, monitor(&place, flags)));
    assert!(address.starts_with("127.0.0.1:"));
    let page = || get(&address, "/metrics").split_once("\r\n\r\n").unwrap().1.to_owned();
    eventually(|| {
        ["power_watts", "sm_activity_ratio", "cpu_activity_ratio"]
            .iter()
            .all(|name| page().contains(name))
    });
    let first = page();
    fs::write(place.path("page"), &first).unwrap();
    ran(&mut place.shell(r#""$1" check metrics < page"#, &[tool("promtool").to_str().unwrap()]))
        .succeeds();
    let gpu = r#"{device="0",model="Stand-in \"GPU\" \\",uuid="GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"}"#;
    assert_eq!(value(&first, &format!("wavetap_power_watts{gpu}")), Some(350.5));
    assert_eq!(value(&first, "wavetap_sm_activity_ratio"), Some(0.5));
    for total in ["wavetap_dram_read_bytes_total", "wavetap_vendor_total"] {
        eventually(|| value(&page(), total).unwrap() > value(&first, total).unwrap());
    }
    assert!(get(&address, "/").contains("404"));

    fs::write(place.path("lost"), "").unwrap();
    eventually(|| value(&page(), "wavetap_power_watts").is_none());
    assert!(
        !page().lines().find(|line| line.contains("counter=\"power\"")).unwrap().ends_with(" 0")
    );
}

#[test]
fn a_real_prometheus_scrapes_it() {
    let place = Place::new();
    let (_server, address) =
        serve(&place, monitor(&place, "--listen 127.0.0.1:0 --interval 100ms"));
    let job = format!(
        "{{job_name: gpus, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}"
    );
    fs::write(place.path("prometheus.yml"), format!("scrape_configs: [{job}]\n")).unwrap();
    let own = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut prometheus = place.command(tool("prometheus"));
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &own,
    ]);
    let _prometheus = Server(prometheus.stderr(Stdio::null()).spawn().unwrap());
    eventually(|| {
        get(&own, "/api/v1/query?query=wavetap_memory_used_bytes%3E0").contains(r#""job":"gpus""#)
    });
}

#[test]
fn a_light_recording_serves_its_steps_and_kernels() {
    let (place, job) = (Place::new(), repository("tests/programs/python_job.py"));
    let command = ["python3", job.to_str().unwrap(), "steps", "2000"];
    let (server, address) = serve(&place, place.record(&["--light", "--listen", "0"], &command));
    let page = || get(&address, "/metrics").split_once("\r\n\r\n").unwrap().1.to_owned();
    eventually(|| value(&page(), "wavetap_step_seconds").is_some_and(|step| step >= 0.03));
    let first = page();
    for total in ["wavetap_kernel_launches_total", "wavetap_kernel_seconds_total"] {
        let series = format!(r#"{total}{{device="0",kernel="update"}}"#);
        eventually(|| value(&page(), &series).unwrap() > value(&first, &series).unwrap());
    }
    // SAFETY: `kill` has no preconditions.
    unsafe { libc::kill(server.0.id() as i32, libc::SIGTERM) };
    fs::write(place.path("page"), &first).unwrap();
    ran(&mut place.shell(r#""$1" check metrics < page"#, &[tool("promtool").to_str().unwrap()]))
        .succeeds();
}
