use std::fs;

use foresight_cuda::nvrtc;
use foresight_models::gpu::ComputeCapability;
use foresight_models::profile::{Class, Code, Device, Launch, Metric, Profile};

use super::{attach, compile, kernels};

const MODULE: &str = "// A comment
.version 7.0
.target sm_70
.address_size 64
.visible .entry _Z5otherv()
{
    { ret; }
}
.visible .entry _Z5scalePf(.param .u64 data)
{
    .reg .b64 %rd;
    .reg .f32 %f;
    .loc 1 2 3
    ld.param.u64 %rd, [data];
    ld.global.f32 %f, [%rd];
    mul.f32 %f, %f, %f;
    st.global.f32 [%rd], %f;
    ret;
}
";

fn profile_of(kernels: &[&str]) -> Profile {
    let (mut profile, mut card) = (Profile::default(), Device::default());
    card.compute_capability = Some(ComputeCapability::HOPPER);
    profile.devices.push(card);
    profile
        .launches
        .extend(kernels.iter().map(|&kernel| Launch {
            kernel: kernel.into(),
            ..Launch::default()
        }));
    profile
}

fn attached(kernels: &[&str], file: &[u8]) -> Result<Profile, String> {
    let (mut profile, folder) = (profile_of(kernels), tempfile::tempdir().unwrap());
    let path = folder.path().join("kernels");
    fs::write(&path, file).unwrap();
    let warnings = attach(&mut profile, &[path]).map_err(|error| error.to_string())?;
    assert_eq!(warnings, [""; 0]);
    Ok(profile)
}

#[test]
fn a_launch_gets_its_own_kernels_ptx_once_by_any_spelling_and_from_any_editor() {
    let windows = format!("\u{feff}{}", MODULE.replace('\n', "\r\n"));
    for (name, file) in [
        ("_Z5scalePf", MODULE),
        ("scale(float *)", MODULE),
        ("scale", &windows),
    ] {
        let profile = attached(&[name, name], file.as_bytes()).unwrap();
        let [first, second] = [0, 1].map(|index| &profile.launches[index].ptx);
        assert!(first.contains("mul.f32") && second.is_empty(), "{name}");
        assert!(!first.contains("other") && !first.contains(".loc") && !first.contains('\r'));
    }
}

#[test]
fn a_file_with_none_of_the_kernels_is_refused_with_one_that_is_wanted() {
    for file in [MODULE.as_bytes(), b"", b"\x7fELF", b"\x50\xed\x55\xba"] {
        let error = attached(&["_Z3addPf"], file).unwrap_err();
        assert!(
            error.contains("kernels holds none") && error.contains("add(float*)"),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs libnvrtc"]
fn ptx_is_compiled_for_the_target_and_for_the_source_beside_it() {
    let mut profile = attached(&["scale", "scale"], MODULE.as_bytes()).unwrap();
    assert_eq!(compile(&mut profile, &[ComputeCapability::AMPERE]), [""; 0]);
    for launch in &profile.launches {
        let summary = |code: &Code| {
            (
                code.architecture.major,
                code.mix[&Class::Fp32],
                code.mix[&Class::Global],
            )
        };
        assert_eq!(
            Vec::from_iter(launch.code.iter().map(summary)),
            [(8, 1.0, 2.0), (9, 1.0, 2.0)]
        );
    }
}

#[test]
#[ignore = "needs libnvrtc"]
fn ptx_spills_under_a_limit_on_registers() {
    // Volatile accesses keep their order, so all 60 values are live at once.
    let load = |at| format!("ld.volatile.global.f32 %f{at}, [%rd0+{}];\n", 4 * at);
    let store = |at| format!("st.volatile.global.f32 [%rd0], %f{at};\n");
    let body = String::from_iter((0..60).map(load).chain((0..60).rev().map(store)));
    let module = format!(
        ".visible .entry hold(.param .u64 p)\n{{\n.reg .f32 %f<60>;\n.reg .b64 %rd<1>;\n\
         ld.param.u64 %rd0, [p];\n{body}ret;\n}}\n"
    );
    let limits = [None, Some(32)];
    let codes = super::limited(&module, ComputeCapability::AMPERE, &limits);
    let [free, limited] = limits.map(|limit| &codes[&limit]);
    assert!(free.registers > 60 && free.stack_bytes == 0, "{free:?}");
    assert!(
        limited.registers <= 32 && limited.stack_bytes > 0,
        "{limited:?}"
    );
}

#[test]
#[ignore = "needs libnvrtc"]
fn one_of_several_builds_is_told_by_its_shared_memory_and_keeps_its_code_when_ptx_is_compiled() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let build = |floats: &str, architecture| {
        let source = format!(
            "__global__ void scale(float* x) {{ __shared__ float s[{floats}]; s[threadIdx.x] = *x; \
             __syncthreads(); *x = s[1]; }}"
        );
        file(
            &format!("{floats}-{architecture}"),
            &cubin(&source, architecture, &[]),
        )
    };
    let mut profile = profile_of(&["_Z5scalePf"]);
    let counters = &mut profile.launches[0].counters;
    counters.set(Metric::RegistersPerThread, 16.0);
    counters.set(Metric::StaticSharedBytes, 512.0);
    let untold = ["64", "128"].map(|floats| build(floats, "8.0"));
    assert!(attach(&mut profile, &untold).unwrap()[0].contains("several kernels fit"));

    let files = [
        build("64", "9.0"),
        build("128", "9.0"),
        file("ptx", MODULE.as_bytes()),
    ];
    assert_eq!(attach(&mut profile, &files).unwrap(), [""; 0]);
    let real = profile.launches[0].code.clone();
    compile(&mut profile, &[ComputeCapability::AMPERE]);
    let codes = &profile.launches[0].code;
    assert_eq!(codes[1..], real);
    assert_eq!(
        Vec::from_iter(codes.iter().map(|code| code.shared_bytes)),
        [512; 2]
    );
}

fn cubin(source: &str, architecture: &str, options: &[String]) -> Vec<u8> {
    let cubin = nvrtc::compile_with(
        source,
        "test.cu",
        architecture.parse().unwrap(),
        options,
        &[],
    );
    cubin.unwrap().bytes().into()
}

fn code(source: &str, architecture: &str, options: &[String]) -> Code {
    kernels(&cubin(source, architecture, options), &|_| true)
        .remove(0)
        .code
        .remove(0)
}

/// One loop, too long for Ampere's conditional branch back.
const SUMS: &str = r#"extern "C" __global__ void sums(const unsigned* in, float* out, int n) {
    __shared__ float tile[64];
    float sum[48] = {};
    _Pragma("unroll 1") for (int i = 0; i < n; i++)
        _Pragma("unroll") for (int j = 0; j < 192; j++) sum[j % 48] += in[i * n + j];
    for (int j = 0; j < 48; j++) tile[(threadIdx.x + j) % 64] += sum[j];
    out[0] = tile[n];
}"#;

#[test]
#[ignore = "needs libnvrtc"]
fn each_architectures_loops_pipes_and_shared_memory_are_read() {
    for architecture in ["7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"] {
        let code = code(SUMS, architecture, &[]);
        assert_eq!(code.architecture.to_string(), architecture);
        assert_eq!(
            (code.shared_bytes, code.stack_bytes),
            (256, 0),
            "{architecture}"
        );
        assert!((48..=255).contains(&code.registers), "{code:?}");
        assert_eq!(
            code.mix[&Class::Global],
            192.0 * Code::LOOP_TRIPS + 1.0,
            "{architecture}"
        );
        let converts_slowly = code.mix.contains_key(&Class::Sfu);
        assert_eq!(
            converts_slowly,
            ["7.5", "8.0"].contains(&architecture),
            "{code:?}"
        );
    }
}

#[test]
#[ignore = "needs libnvrtc"]
fn spills_are_read_and_a_cubin_cut_short_has_its_whole_code_or_none() {
    let options = ["--maxrregcount=24".into()];
    let spilling = code(SUMS, "8.6", &options);
    assert!(spilling.stack_bytes > 0 && spilling.mix[&Class::LocalStore] > 0.0);
    let whole = cubin(SUMS, "8.6", &options);
    for end in (0..whole.len()).step_by(97) {
        let found = kernels(&whole[..end], &|_| true);
        assert!(found.iter().all(|kernel| kernel.code == [spilling.clone()]));
    }
}

#[test]
fn a_kernel_is_freed_of_its_bounds_and_does_not_use_another_kernels_variables() {
    let module = ".global .u32 mine;\n.global .u32 mine_not;\n\
        .entry other()\n{\nst.global.u32 [mine_not], 1;\n}\n\
        .entry bounded()\n.maxntid 64, 1, 1\n.minnctapersm 8\n{\nst.global.u32 [mine+0], 1;\n}";
    let own = super::ptx::without_bounds(&super::ptx::cut_out(module, "bounded"));
    assert!(own.contains(".entry bounded()\n{\n"), "{own}");
    let uses = |name| super::ptx::uses(&own, name);
    assert!(uses("mine") && !uses("mine_not"));
}
