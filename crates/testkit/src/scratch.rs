//! The test process's temporary folder, and the watchdog that cleans up after it.
//!
//! Destructors do not run for statics or in a killed process. The watchdog reads a pipe that only
//! this process holds open, so it learns of any kind of exit.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

const WATCHDOG: &str = r#"
trap '' HUP INT TERM
read -r _
cd "$1" || exit
for child in children/*; do
    [ -f "$child" ] && kill -s "$(cat "$child")" "${child#children/}" 2>/dev/null
done
tries=0
while ls ./*/data/postmaster.pid >/dev/null 2>&1 && [ $((tries += 1)) -le 200 ]; do sleep 0.05; done
cd / && { rm -rf "$1" 2>/dev/null || { sleep 1; rm -rf "$1"; }; }
"#;

struct Scratch {
    root: PathBuf,
    _watchdog: Child,
}

static SCRATCH: LazyLock<Scratch> = LazyLock::new(|| {
    // Not TMPDIR, which may be closed to `nobody`, too long for a socket, or in memory.
    let root = tempfile::Builder::new().prefix("segue-test-").tempdir_in("/var/tmp");
    let root = root.expect("create a folder in /var/tmp").keep();
    fs::set_permissions(&root, Permissions::from_mode(0o711)).expect("open the folder to servers");
    fs::create_dir(root.join("children")).expect("create the list of children");
    // It keeps our stderr, so whoever reads that to its end has also waited for the clean-up.
    let watchdog = Command::new("sh")
        .args(["-c", WATCHDOG, "watchdog"])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("start the watchdog");
    Scratch { root, _watchdog: watchdog }
});

/// A private folder, removed when dropped or when the test process dies.
pub fn temp_folder() -> TempDir {
    tempfile::Builder::new()
        .prefix("")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&SCRATCH.root)
        .expect("create a temporary folder")
}

/// While this lives, the watchdog signals the child if the test process dies.
pub(crate) struct Watched(PathBuf);

impl Watched {
    pub(crate) fn new(child: &Child, signal: &str) -> Self {
        let entry = SCRATCH.root.join("children").join(child.id().to_string());
        fs::write(&entry, signal).expect("tell the watchdog of a child");
        Self(entry)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The text of a log file that may be absent or hold any bytes.
pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
