//! The precision that a product ran in, and the most that a device can do in it.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

wavetap_vocabulary::vocabulary! {
    Precision {
        Fp8 = "fp8",
        /// FP16 and BF16, which have the same peak.
        Half = "16-bit",
        Tf32 = "tf32",
        Fp32 = "fp32",
        Fp64 = "fp64",
    }
}

/// What libraries' kernels' names say of their inputs. The first that matches is the one.
const KERNEL_NAMES: [(Precision, &str); 5] = [
    (Precision::Fp8, "e4m3|e5m2|nvjet_(sm[0-9]+_)?[qr]|^Cijk_[A-Za-z]+_[A-Za-z]+_[FB]8"),
    (Precision::Tf32, "tf32|tensorop_s[0-9]+gemm_[0-9]"),
    (
        Precision::Half,
        "f16|fp16|[bB][fF]loat16|half|_h[0-9]+gemm|hgemm|nvjet_(sm[0-9]+_)?[th]|^Cijk_[A-Za-z]+_[A-Za-z]+_[BH]",
    ),
    (Precision::Fp64, "f64|dgemm|_d[0-9]+gemm|^Cijk_[A-Za-z]+_[A-Za-z]+_D"),
    (Precision::Fp32, "sgemm|scudnn|f32f32_f32f32|<float[,>]|^Cijk_[A-Za-z]+_[A-Za-z]+_S"),
];

impl Precision {
    /// From PyTorch's name for an input's type where the trace has that, and the kernel's name.
    pub fn of(input_type: Option<&str>, kernel: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[(Precision, Regex); 5]> = LazyLock::new(|| {
            KERNEL_NAMES.map(|(it, names)| (it, Regex::new(names).expect("a test uses these")))
        });
        let named = PATTERNS.iter().find(|(_, names)| names.is_match(kernel)).map(|(it, _)| *it);
        match input_type {
            None => named,
            Some("c10::BFloat16" | "c10::Half") => Some(Self::Half),
            Some("double") => Some(Self::Fp64),
            // Only the kernel shows whether TF32 was allowed.
            Some("float") => named.filter(|named| matches!(named, Self::Tf32 | Self::Fp32)),
            Some(other) => other.starts_with("c10::Float8").then_some(Self::Fp8),
        }
    }

    pub fn bytes(self) -> i64 {
        match self {
            Self::Fp8 => 1,
            Self::Half => 2,
            Self::Tf32 | Self::Fp32 => 4,
            Self::Fp64 => 8,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peak {
    device: String,
    fp8: Option<f64>,
    half: f64,
    tf32: Option<f64>,
    fp32: f64,
    fp64: Option<f64>,
    memory: f64,
}

impl Peak {
    pub fn of(device: &str) -> Option<&'static Self> {
        #[derive(Deserialize)]
        struct File {
            peak: Vec<Peak>,
        }
        static ALL: LazyLock<Vec<(Regex, Peak)>> = LazyLock::new(|| {
            let file: File =
                toml::from_str(include_str!("peaks.toml")).expect("a test reads this file");
            let named =
                |peak: Peak| (Regex::new(&peak.device).expect("a test reads this file"), peak);
            file.peak.into_iter().map(named).collect()
        });
        // A slice of a GPU has its name, and only a part of its power.
        let whole = ALL.iter().filter(|_| !device.contains("MIG"));
        whole.into_iter().find(|(names, _)| names.is_match(device)).map(|(_, peak)| peak)
    }

    pub fn flops_per_second(&self, precision: Precision) -> Option<f64> {
        let tera = match precision {
            Precision::Fp8 => self.fp8?,
            Precision::Half => self.half,
            Precision::Tf32 => self.tf32?,
            Precision::Fp32 => self.fp32,
            Precision::Fp64 => self.fp64?,
        };
        Some(tera * 1e12)
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.memory * 1e9
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_is_read_from_a_kernels_name() {
        for (kernel, precision) in [
            ("nvjet_sm90_tst_128x192_64x5_2x1_v_bz_coopB_TNN", Some(Precision::Half)),
            ("cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1", Some(Precision::Half)),
            ("cutlass_80_tensorop_s1688gemm_128x128_32x3_tn_align4", Some(Precision::Tf32)),
            ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", Some(Precision::Tf32)),
            ("sm80_xmma_gemm_f32f32_f32f32_f32_tn_n", Some(Precision::Fp32)),
            ("Cijk_Ailk_Bljk_BBS_BH_MT256x256x32", Some(Precision::Half)),
            ("Cijk_Ailk_Bljk_SB_MT128x128x16", Some(Precision::Fp32)),
            ("triton_mm", None),
        ] {
            assert_eq!(Precision::of(None, kernel), precision, "{kernel}");
        }
    }

    #[test]
    fn a_device_is_not_given_the_peak_of_one_with_a_like_name() {
        let half = |device| Peak::of(device).map(|peak| peak.half);
        assert_eq!(half("NVIDIA H100 80GB HBM3"), Some(989.0));
        assert_eq!(half("NVIDIA H100 PCIe"), Some(756.0));
        assert_eq!(
            ["NVIDIA RTX A1000", "NVIDIA L40", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"].map(half),
            [None; 3]
        );
    }
}
