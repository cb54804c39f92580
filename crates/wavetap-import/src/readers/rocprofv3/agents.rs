//! The CPUs and GPUs of rocprofv3's files. Devices are numbered by their logical node.

use std::collections::BTreeMap;

use crate::json::Json;
use crate::readers::trailing_number;
use crate::trace::Device;

/// An agent's property, and the name of the constant that metrics know it by.
const CONSTANTS: [(&str, &str); 4] = [
    ("num_xcc", "num_xcd"),
    ("simd_per_cu", "simd_per_cu"),
    ("max_waves_per_cu", "max_waves_per_cu"),
    ("num_shader_banks", "se_per_gpu"),
];

#[derive(Default)]
pub struct Agents {
    devices: BTreeMap<i64, Device>,
    gpus: Vec<i64>,
    cpus: Vec<i64>,
}

impl Agents {
    /// From properties that are spelt as in the JSON.
    pub fn add(
        &mut self,
        node: i64,
        is_gpu: bool,
        number: impl Fn(&str) -> Option<i64>,
        text: impl Fn(&str) -> Option<String>,
    ) -> &mut Device {
        let known = |key| number(key).filter(|&value| value > 0);
        let constants =
            CONSTANTS.iter().filter_map(|(key, name)| Some((name.to_string(), known(key)? as f64)));
        let device = match is_gpu {
            true => Device {
                name: text("product_name").or(text("name")),
                api: text("name").is_some_and(|name| name.starts_with("gfx")).then_some("hip"),
                architecture: text("name"),
                compute_units: known("cu_count"),
                clock_hz: known("max_engine_clk_fcompute")
                    .and_then(|mhz| mhz.checked_mul(1_000_000)),
                memory_bytes: known("local_mem_size"),
                wave_size: known("wave_front_size"),
                max_block_threads: known("workgroup_max_size"),
                shared_bytes_per_block: known("lds_size_in_kb")
                    .and_then(|size| size.checked_mul(1024)),
                constants: constants.collect(),
                ..Device::default()
            },
            false => Device { name: text("name").or(Some("CPU".into())), ..Device::default() },
        };
        if is_gpu { &mut self.gpus } else { &mut self.cpus }.push(node);
        self.devices.entry(node).or_insert(device)
    }

    /// From `rocprofiler_agent_t` as JSON.
    pub fn add_json(&mut self, node: i64, is_gpu: bool, agent: Json) -> &mut Device {
        let device = self.add(
            node,
            is_gpu,
            |key| agent.get(key).lenient_integer(),
            |key| agent.get(key).string(),
        );
        let bank = agent.get("mem_banks").items().next().unwrap_or_default();
        let of_bank = |key| bank.get(key).lenient_integer().filter(|&value| is_gpu && value > 0);
        device.memory_bytes = of_bank("size_in_bytes").or(device.memory_bytes);
        device.constants.extend(of_bank("mem_clk_max").map(|mhz| ("max_mclk".into(), mhz as f64)));
        // As HSA spells it: the first eight bytes, as a little-endian number.
        let bytes = agent.get("uuid").get("bytes");
        let byte = |at| bytes.get(&format!("value{at}")).lenient_integer().unwrap_or(0) as u8;
        let uuid = u64::from_le_bytes(std::array::from_fn(byte));
        device.uuid = (uuid != 0).then(|| format!("GPU-{uuid:016x}"));
        device
    }

    /// Of `2`, `Agent 2`, or `GPU 0`, which counts only the agents of that type.
    pub fn node(&self, label: &str) -> Option<i64> {
        let number = trailing_number(label)?;
        let nth = |agents: &[i64]| agents.get(number as usize).copied();
        Some(match label.trim().get(..3).map(str::to_ascii_uppercase).as_deref() {
            Some("GPU") => nth(&self.gpus).unwrap_or(number),
            Some("CPU") => nth(&self.cpus).unwrap_or(-1 - number),
            _ => number,
        })
    }

    pub fn into_devices(self) -> BTreeMap<i64, Device> {
        self.devices
    }
}
