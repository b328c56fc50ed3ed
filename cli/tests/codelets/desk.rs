//! A folder to run `foresight` in, with a fake card that runs kernels on the host or with none.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

pub const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

/// A folder with the fake libraries, `program` and its `module`.
fn fake() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-memory");
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let script = r#"set -e; : > foresight.cuh
            build() { c++ -std=c++17 -w -fPIC -I. -I"$0/../../../runners/src/codelet" -I"$FORESIGHT_CUDA_LIB/../include" "$@"; }
            build -O1 -shared "$0/fake_memory.cpp" -o libcuda.so.1 -Wl,-soname,libcuda.so.1
            build -shared -DMODULE "$0/fake_program.cpp" libcuda.so.1 -o module
            build "$0/fake_program.cpp" libcuda.so.1 -o program"#;
        let mut shell = Command::new("sh");
        assert!(shell.args(["-c", script, DATA]).current_dir(&folder).status().unwrap().success());
        for name in ["libcuda.so", "libcupti.so.13", "libcheckpoint.so", "libnvrtc.so.13"] {
            symlink("libcuda.so.1", folder.join(name)).unwrap();
        }
        folder
    })
}

/// A folder to run in, and the environment to run with.
pub struct Desk {
    pub folder: TempDir,
    pub environment: Vec<(&'static str, PathBuf)>,
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub said: String,
    pub rows: Vec<Value>,
}

impl Desk {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
        }
    }

    /// With the fake card, and its program as `./program`.
    pub fn faked() -> Self {
        let mut desk = Self::new();
        desk.environment = ["LD_LIBRARY_PATH", "FORESIGHT_CUDA_LIB"]
            .map(|name| (name, fake().into()))
            .into();
        for name in ["program", "module"] {
            symlink(fake().join(name), desk.path(name)).unwrap();
        }
        desk
    }

    /// With a copy of the fixture as `one.codelet`.
    pub fn with_fixture() -> Self {
        let desk = Self::new();
        fs::create_dir(desk.path("one.codelet")).unwrap();
        for file in fs::read_dir(Path::new(DATA).join("v1.codelet"))
            .unwrap()
            .flatten()
        {
            fs::copy(file.path(), desk.path("one.codelet").join(file.file_name())).unwrap();
        }
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn run(&self, words: &str) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foresight"));
        command.args(["--format", "json"]).args(words.split(' '));
        let output = command
            .current_dir(&self.folder)
            .envs(self.environment.clone())
            .output()
            .unwrap();
        Run {
            status: output.status.code().unwrap(),
            said: String::from_utf8(output.stderr).unwrap(),
            rows: serde_json::from_slice(&output.stdout).unwrap_or_default(),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn ends(self, status: i32, said: &str) -> Self {
        assert!(
            self.status == status && self.said.contains(said),
            "{self:#?}"
        );
        self
    }

    pub fn column(&self, name: &str) -> Vec<String> {
        let text = |cell: &Value| cell.as_str().map_or(cell.to_string(), String::from);
        self.rows.iter().map(|row| text(&row[name])).collect()
    }

    /// The `result` and `detail` of the first row of `kernel`.
    pub fn about(&self, kernel: &str) -> String {
        let row = self.rows.iter().find(|row| row["kernel"] == kernel);
        let text = |name| row.and_then(|row| row[name].as_str()).unwrap_or_default();
        format!("{}: {}", text("result"), text("detail"))
    }
}
