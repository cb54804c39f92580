//! rocprofv3's `agent_info.csv`. Its agent 0 is the CPU, and devices follow.

use super::cells::{Cell, UNKNOWN, put_header, put_row};
use crate::entries::Device;
use crate::formats::put_integer;
use crate::formats::roster::Roster;

const COLUMNS: &str = "Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count \
    Cpu_Core_Id_Base Simd_Id_Base Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws \
    Wave_Front_Size Num_Xcc Cu_Count Array_Count Num_Shader_Banks Simd_Arrays_Per_Engine \
    Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version Vendor_Id Device_Id \
    Location_Id Domain Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines \
    Num_Sdma_Queues_Per_Engine Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute \
    Sdma_Fw_Version Fw_Version Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id \
    Workgroup_Max_Size Grid_Max_Size Local_Mem_Size Hive_Id Gpu_Id Workgroup_Max_Dim_X \
    Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z Name \
    Vendor_Name Product_Name Model_Name";

#[derive(Clone, Copy)]
pub struct Agent(i64);

impl Agent {
    pub const CPU: Self = Self(0);

    pub fn of(device: i64, roster: &mut Roster) -> Self {
        Self(roster.device(device) as i64 + 1)
    }
}

impl Cell for Agent {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\"Agent ");
        put_integer(out, self.0);
        out.push(b'"');
    }
}

fn put_agent(out: &mut Vec<u8>, agent: Agent, known: &[(&str, &dyn Cell)]) {
    let cell = |column: &str| match known.iter().find(|(name, _)| *name == column) {
        Some((_, cell)) => *cell,
        None if column.ends_with("Node_Id") => &agent.0,
        None => UNKNOWN,
    };
    put_row(out, &COLUMNS.split_whitespace().map(cell).collect::<Vec<_>>());
}

pub fn agent_info(devices: &[Device], roster: &mut Roster) -> Vec<u8> {
    let mut out = Vec::new();
    put_header(&mut out, COLUMNS);
    put_agent(&mut out, Agent::CPU, &[("Agent_Type", &"CPU")]);
    for device in devices {
        let known: [(&str, &dyn Cell); _] = [
            ("Agent_Type", &"GPU"),
            ("Lds_Size_In_Kb", &device.shared_bytes_per_block.get().map(|bytes| bytes >> 10)),
            ("Wave_Front_Size", &device.wave_size),
            ("Cu_Count", &device.compute_units),
            ("Max_Engine_Clk_Fcompute", &device.clock_hz.get().map(|hertz| hertz / 1_000_000)),
            ("Workgroup_Max_Size", &device.max_block_threads),
            ("Local_Mem_Size", &device.memory_bytes),
            ("Name", &device.architecture),
            ("Product_Name", &device.name),
        ];
        put_agent(&mut out, Agent::of(device.device, roster), &known);
    }
    out
}
