//! The catalog, GPU files, changed configurations, and recognising a profile's GPU.

use foresight_models::gpu::{ComputeCapability, Gpu, Parameters, Setting, catalog, recognise};
use foresight_models::profile::Device;

const V1: &str = include_str!("fixtures/v1.toml");

fn parse(text: &str) -> Result<Gpu, String> {
    Gpu::from_toml(text, "cards/mine.toml").map_err(|error| error.to_string())
}

fn h100_with(setting: &str) -> Result<Gpu, String> {
    let changed = catalog::get("h100").unwrap().with(&[setting.parse()?]);
    changed.map_err(|error| error.to_string())
}

fn device(name: &str, major: u32, minor: u32, sm_count: u32) -> Device {
    Device {
        name: name.into(),
        compute_capability: Some(ComputeCapability::new(major, minor)),
        sm_count: Some(sm_count),
        ..Device::default()
    }
}

#[test]
fn every_catalog_figure_has_a_source_or_a_reason_for_its_estimate() {
    assert_eq!(catalog::resolve(&["all"]).unwrap().len(), 9);
    for gpu in catalog::all() {
        for parameter in Parameters::ALL {
            // A key that `[sources]` lacks, a bare "estimate" and a bare number all come out as one word.
            let source = &gpu.sources[parameter.name];
            assert!(
                source.contains(' '),
                "{} {}: {source}",
                gpu.name,
                parameter.name
            );
        }
    }
}

#[test]
fn the_catalogs_rates_give_the_datasheets_tflops() {
    for (name, fp32_tflops, tensor_tflops) in [
        ("v100", 14.0, 112.0),
        ("t4", 8.1, 65.0),
        ("a10", 31.2, 125.0),
        ("a100", 19.5, 312.0),
        ("l4", 30.3, 121.0),
    ] {
        let p = catalog::get(name).unwrap().parameters;
        let tflops = |a_cycle: f64| a_cycle * f64::from(p.sm_count) * p.boost_clock_mhz / 1e6;
        assert!(
            (tflops(2.0 * p.fp32_lanes) / fp32_tflops - 1.0).abs() < 0.015,
            "{name}"
        );
        assert!(
            (tflops(p.tensor_fp16_flops) / tensor_tflops - 1.0).abs() < 0.015,
            "{name}"
        );
    }
}

/// CUDA Programming Guide, "Compute Capabilities". Most cards take these from a relative.
#[test]
fn every_card_has_the_sm_of_its_compute_capability() {
    for gpu in catalog::all() {
        let (warps, shared_kib, most_fp64_lanes) = match &*gpu.compute_capability.to_string() {
            "7.0" => (64, 96, 32.0),
            "7.5" => (32, 64, 2.0),
            "8.0" => (64, 164, 32.0),
            "8.7" => (48, 164, 2.0),
            "8.6" | "8.9" | "12.0" => (48, 100, 2.0),
            "9.0" | "10.0" | "10.3" => (64, 228, 64.0),
            other => panic!("add compute capability {other}"),
        };
        let (name, p) = (&gpu.name, &gpu.parameters);
        assert_eq!(
            (p.max_warps_per_sm, p.shared_kib_per_sm),
            (warps, shared_kib),
            "{name}"
        );
        assert!(p.fp64_lanes <= most_fp64_lanes, "{name}");
        assert!(most_fp64_lanes > 2.0 || p.nvlink_gbps == 0.0, "{name}");
    }
}

#[test]
fn an_unknown_name_lists_the_catalog() {
    assert_eq!(catalog::get("A100").unwrap().name, "a100");
    let error = catalog::resolve(&["a1000"]).unwrap_err().to_string();
    assert!(
        error.contains("`a1000`") && error.contains("rtx3080"),
        "{error}"
    );
}

#[test]
fn a_version_1_file_is_read_with_its_three_kinds_of_source() {
    let gpu = parse(V1).unwrap();
    assert_eq!((&*gpu.name, &*gpu.title), ("example", "Example GPU"));
    assert_eq!(
        (gpu.parameters.sm_count, gpu.parameters.l2_mib),
        (100, 32.5)
    );
    assert_eq!(gpu.sources["sm_count"], "the example datasheet");
    assert_eq!(gpu.sources["l2_mib"], "estimate: a guess");
    assert_eq!(gpu.sources["dram_gbps"], "cards/mine.toml");
}

#[test]
fn a_version_2_file_of_a_datasheets_figures_is_near_the_catalogs_card() {
    let gpu = parse(include_str!("fixtures/v2.toml")).unwrap();
    let (p, wanted) = (gpu.parameters, catalog::get("rtx4090").unwrap().parameters);
    // The white paper's dense FP16, FP8 and TF32 TFLOPS.
    let tflops = |a_cycle: f64| (a_cycle * 76.0 * 2505.0 / 1e5).round() / 10.0;
    let rates = [p.tensor_fp16_flops, p.tensor_fp8_flops, p.tensor_tf32_flops];
    assert_eq!(rates.map(tflops), [97.5, 194.9, 48.7]);
    assert_eq!((p.gpc_count, p.fp64_lanes), (7, 2.0));
    assert!(p.l2_gbps < wanted.l2_gbps && p.tensor_boost_clock_mhz <= 2505.0);
}

#[test]
fn a_file_and_a_setting_agree_on_every_parameter() {
    for base in catalog::all() {
        for parameter in Parameters::ALL {
            let value = (base.parameters.get(parameter.name).unwrap() * 0.75).ceil();
            let text = format!(
                "base = '{}'\n[parameters]\n{} = {value}",
                base.name, parameter.name
            );
            let figures = |gpu: Gpu| (gpu.parameters, gpu.physical_sm_count);
            let set = base.with(&[Setting::new(parameter.name, value)]);
            assert_eq!(
                parse(&text).ok().map(figures),
                set.ok().map(figures),
                "{text}"
            );
        }
    }
}

#[test]
fn what_depends_on_a_changed_figure_follows_it_unless_it_is_stated_too() {
    let was = catalog::get("h100").unwrap().parameters;
    for (setting, follower, factor) in [
        ("boost_clock_mhz=1782", "tensor_boost_clock_mhz", 0.9),
        (&format!("l2_slices={}", was.l2_slices / 2), "l2_gbps", 0.5),
        (
            &format!("l2_clock_mhz={}", was.l2_clock_mhz * 1.5),
            "l2_gbps",
            1.5,
        ),
        ("tensor_fp16_flops=8192", "tensor_fp8_flops", 2.0),
        ("power_limit_w=931.7", "tensor_clock_mhz", 1.1),
    ] {
        let is = h100_with(setting)
            .unwrap()
            .parameters
            .get(follower)
            .unwrap();
        assert!(
            (is / was.get(follower).unwrap() - factor).abs() < 1e-6,
            "{setting}"
        );
    }
    let both = parse("base = 'h100'\n[parameters]\nl2_slices = 40\nl2_gbps = 1234").unwrap();
    assert_eq!(both.parameters.l2_gbps, 1234.0);
}

#[test]
fn a_datasheets_card_has_what_its_chip_has_whatever_its_relative_does() {
    let card = |name: &str, capability: &str, more: &str| {
        let text = format!(
            "name = '{name}'\ncompute_capability = '{capability}'\n[parameters]\nsm_count = 76\n\
             boost_clock_mhz = 1700\nl2_mib = 4\ndram_gib = 16\ndram_gbps = 700\npower_limit_w = 300\n{more}"
        );
        let p = parse(&text).unwrap().parameters;
        assert!(p.l2_gbps > p.dram_gbps, "{name}");
        p
    };
    let thor = card("thor", "11.0", "tensor_fp16_flops = 8192");
    assert_eq!((thor.max_warps_per_sm, thor.fp64_lanes), (48, 2.0));
    assert_eq!((thor.nvlink_gbps, thor.host_link_gbps), (0.0, 700.0));
    assert_eq!(card("gtx1660ti", "7.5", "").tensor_int8_ops, 0.0);
    assert_eq!(card("RTX 4080", "8.9", ""), card("rtx4080", "8.9", ""));
    assert_eq!(card("next", "10.7", "").fp64_lanes, 64.0);
}

#[test]
fn a_sweep_does_not_jump_where_it_passes_the_cards_own_figure() {
    let slices = |gbps: u32| {
        let settings = [Setting::new("l2_mib", 25), Setting::new("dram_gbps", gbps)];
        let gpu = catalog::get("h100").unwrap().with(&settings).unwrap();
        gpu.parameters.l2_slices
    };
    assert_eq!([3351, 3352, 3353].map(slices), [40; 3]);
}

#[test]
fn a_new_generations_tensor_rate_is_asked_for() {
    let error = parse("base = 'h200'\ncompute_capability = '14.0'").unwrap_err();
    assert!(error.contains("no value for tensor_fp16_flops"), "{error}");
}

#[test]
fn a_file_with_a_base_is_that_gpu_with_settings_under_its_own_name() {
    let gpu = parse("base = \"h100\"\n[parameters]\nsm_count = 64\n").unwrap();
    let set = h100_with("sm_count=64").unwrap();
    assert_eq!(gpu.name, "mine");
    assert_eq!(
        (gpu.parameters, gpu.physical_sm_count),
        (set.parameters, 132)
    );
    assert_eq!(gpu.sources["l2_mib"], set.sources["l2_mib"]);
    assert!(gpu.device_names.is_empty());
}

#[test]
fn a_written_gpu_reads_back_the_same() {
    let mut odd = h100_with("sm_count=80").unwrap();
    odd.title = "a \"quoted\" title\nwith \\ and µ".into();
    for gpu in catalog::all().iter().chain([&odd]) {
        assert_eq!(&parse(&gpu.to_toml()).unwrap(), gpu);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_name_and_the_cause() {
    for (text, wanted) in [
        ("version = 3\nnew_key = 1", "version 3"),
        ("base = \"h900\"", "`base`: unknown GPU `h900`"),
        ("base = \"t4\"\nsm_count = 8", "unknown field `sm_count`"),
        (
            "base = \"t4\"\n[parameters]\nsms = 8",
            "line 3: `sms` is not a parameter",
        ),
        (
            "base = \"t4\"\n[parameters]\nsm_count = \"8\"",
            "line 3: `sm_count` must be a number",
        ),
        (
            "base = \"t4\"\n[parameters]\ndram_gbps = nan",
            "line 3: `dram_gbps` is NaN",
        ),
        (
            "base = \"t4\"\ncompute_capability = \"nine\"",
            "not a compute capability",
        ),
        (
            "[parameters]\nsm_count = 8",
            "no value for compute_capability, boost_clock_mhz",
        ),
    ] {
        let error = parse(text).unwrap_err();
        assert!(
            error.starts_with("cards/mine.toml: ") && error.contains(wanted),
            "{error}"
        );
    }
}

#[test]
fn a_file_saved_by_a_windows_editor_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("\u{feff}{}", V1.replace('\n', "\r\n"));
    std::fs::write(
        &file,
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    )
    .unwrap();
    assert_eq!(
        Gpu::from_file(file.path()).unwrap().parameters,
        parse(V1).unwrap().parameters
    );
}

#[test]
fn an_impossible_setting_is_refused_by_name() {
    for setting in [
        "sm_count=0",
        "sm_count=-4",
        "sm_count=1.5",
        "sm_count=1e9",
        "sm_count=many",
        "sm_count",
        "dram_gbps=inf",
        "dram_efficiency=1.2",
        "shared_kib_per_sm=512",
        "warp_size=64",
    ] {
        let error = h100_with(setting).unwrap_err();
        assert!(
            error.contains(&format!("`{}`", setting.split('=').next().unwrap())),
            "{error}"
        );
    }
}

#[test]
fn settings_are_checked_together_and_not_one_by_one() {
    let settings = [
        Setting::new("shared_kib_per_sm", 500),
        Setting::new("l1_kib_per_sm", 512),
    ];
    let gpu = catalog::get("h100").unwrap().with(&settings).unwrap();
    assert_eq!(
        (
            gpu.parameters.shared_kib_per_sm,
            &*gpu.sources["l1_kib_per_sm"]
        ),
        (500, "--set")
    );
}

#[test]
fn every_catalog_card_is_recognised_by_its_drivers_name() {
    for gpu in catalog::all() {
        for name in &gpu.device_names {
            let capability = gpu.compute_capability;
            let source = recognise(
                &device(
                    name,
                    capability.major,
                    capability.minor,
                    gpu.parameters.sm_count,
                ),
                &[],
            )
            .unwrap();
            assert_eq!((&source.gpu, source.warning), (gpu, None));
        }
    }
}

#[test]
fn a_users_description_comes_before_the_catalog() {
    let mine = h100_with("dram_efficiency=0.5").unwrap();
    let source = recognise(
        &device("NVIDIA H100 80GB HBM3", 9, 0, 132),
        std::slice::from_ref(&mine),
    );
    assert_eq!(source.unwrap().gpu, mine);
}

#[test]
fn an_unknown_card_is_described_from_its_attributes_with_a_warning() {
    let rtx3080ti = Device {
        l2_bytes: Some(6 << 20),
        memory_clock_mhz: Some(9501.0),
        fp32_to_fp64_ratio: Some(32),
        memory_bus_bits: Some(384),
        ..device("NVIDIA GeForce RTX 3080 Ti", 8, 6, 80)
    };
    let source = recognise(&rtx3080ti, &[]).unwrap();
    let p = source.gpu.parameters;
    assert_eq!(
        (p.sm_count, p.l2_mib, p.dram_gbps.round(), p.fp64_lanes),
        (80, 6.0, 912.0, 2.0)
    );
    assert_eq!(p.tensor_counter_flops, 2.0 * p.tensor_fp16_flops);
    assert!(source.gpu.sources["l1_latency_cycles"].starts_with("estimate"));
    assert!(
        source
            .warning
            .unwrap()
            .contains("`NVIDIA GeForce RTX 3080 Ti` is not in the catalog")
    );
}

#[test]
fn a_part_of_a_card_is_not_taken_for_the_whole() {
    let source = recognise(&device("NVIDIA A100-SXM4-40GB", 8, 0, 42), &[]).unwrap();
    assert!(source.gpu.parameters.sm_count == 42 && source.warning.is_some());
}

#[test]
fn a_card_with_no_name_is_taken_for_its_nearest_relative_with_a_warning() {
    let source = recognise(&device("", 8, 6, 68), &[]).unwrap();
    assert_eq!(
        source.gpu.parameters,
        catalog::get("rtx3080").unwrap().parameters
    );
    assert!(source.warning.unwrap().contains("like rtx3080"));
}

#[test]
fn a_card_that_is_too_old_or_not_described_is_refused() {
    let refusal = |device: &Device| recognise(device, &[]).unwrap_err().to_string();
    assert!(refusal(&device("GTX 1080", 6, 1, 20)).contains("Volta or later"));
    assert!(refusal(&Device::default()).contains("--source"));
}
