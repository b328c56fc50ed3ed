//! Real programs on a real card, from Hopper on.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::desk::{DATA, Desk};

/// Counters need the card to themselves, and some of these tests fault on purpose.
fn the_card() -> MutexGuard<'static, ()> {
    static CARD: Mutex<()> = Mutex::new(());
    CARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// With `source` built as `./program`.
fn built(source: &str) -> Desk {
    let (desk, mut nvcc) = (Desk::new(), Command::new("nvcc"));
    nvcc.args(["-arch=sm_90", &format!("{DATA}/{source}"), "-lcuda", "-o"]);
    assert!(nvcc.arg(desk.path("program")).status().unwrap().success());
    desk
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn collectives_unrepeatable_graphs_and_old_launches_are_refused_and_still_run_needs_gpu() {
    let _card = the_card();
    let run = built("refused.cu")
        .run("record -- ./program")
        .ends(0, "refused: 4");
    assert_eq!(run.about("kept"), "exact: ");
    let details = run.column("detail").concat();
    for cause in ["collective", "a host node", "was changed", "cuLaunchGrid"] {
        assert!(details.contains(cause), "{cause}: {run:#?}");
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn each_kernel_of_a_cuda_program_replays_or_is_refused_by_name_needs_gpu() {
    let _card = the_card();
    let desk = built("recorded.cu");
    let run = desk
        .run("record --tolerance 1e-3 -- ./program")
        .ends(0, "refused: 4");
    for (kernel, cause) in [
        ("offset_pointer", "--all-memory"),
        ("heap_make", "malloc"),
        ("heap_use", "malloc"),
        ("textured", "texture"),
    ] {
        assert!(run.about(kernel).contains(cause), "{run:#?}");
    }
    let replayed = desk.run("replay codelets").ends(0, "");
    let is_exact =
        |kernel: &String| kernel == "float_atomics" || replayed.about(kernel) == "exact: ";
    assert!(
        replayed.column("kernel").iter().all(is_exact),
        "{replayed:#?}"
    );
    desk.run("replay codelets/002-linked.codelet --block 64 --max-registers 24")
        .ends(0, "");
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn a_program_whose_kernels_call_malloc_is_profiled_to_its_end_needs_gpu() {
    let _card = the_card();
    let run = built("recorded.cu")
        .run("profile --out profile -- ./program")
        .ends(0, "");
    let kernels = run.column("kernel");
    for kernel in ["heap_make", "heap_use", "in_graph"] {
        assert!(kernels.iter().any(|name| name == kernel), "{run:#?}");
    }
}

#[test]
#[ignore = "needs a GPU, and PyTorch with Triton"]
fn every_kernel_of_a_pytorch_program_replays_needs_gpu() {
    let _card = the_card();
    let desk = Desk::new();
    std::fs::copy(format!("{DATA}/recorded.py"), desk.path("recorded.py")).unwrap();
    let run = desk
        .run("record -- python3 recorded.py")
        .ends(0, "refused: 0");
    assert_eq!(
        run.column("kernel")
            .iter()
            .filter(|kernel| *kernel == "scale")
            .count(),
        2
    );
    desk.run("replay codelets").ends(0, "");
}
