//! Data folders, copied from one `initdb` per version that is kept beside its programs.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use super::programs::{give_to_server, prefix, server_program};
use crate::database::Role;
use crate::process::run;
use crate::scratch::temp_folder;

const INITDB: [&str; 5] =
    ["--username=postgres", "--encoding=UTF8", "--locale=C", "--auth=trust", "--no-sync"];

pub(super) fn create_data_folder(version: u32, data: &Path) {
    let setup = setup(version);
    copy_template(&prefix(version), (INITDB, &setup), data, |data| build(version, &setup, data));
}

/// Copies to `data` what `build` made when this `recipe` was first asked for in `home`.
pub(crate) fn copy_template(
    home: &Path,
    recipe: impl Hash,
    data: &Path,
    build: impl FnOnce(&Path),
) {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    let template = home.join(format!("template-{:016x}", hasher.finish()));

    let lock = File::create(home.join("template.lock")).expect("create the lock file");
    lock.lock().expect("lock the template");
    if !template.exists() {
        let folder = temp_folder();
        give_to_server(folder.path());
        let built = folder.path().join("data");
        build(&built);
        // Only a whole template gets the final name.
        let partial = template.with_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        copy(&built, &partial);
        fs::rename(partial, &template).expect("publish the template");
    }
    drop(lock);
    copy(&template, data);
}

/// One statement a line, as single-user mode reads them.
fn setup(version: u32) -> String {
    let [superuser, admin, app] = [Role::Superuser, Role::Admin, Role::App].map(Role::password);
    let mut statements = format!(
        "SET password_encryption = 'scram-sha-256'\n\
         ALTER ROLE postgres PASSWORD '{superuser}'\n\
         CREATE ROLE admin LOGIN CREATEDB CREATEROLE REPLICATION PASSWORD '{admin}'\n\
         CREATE ROLE app LOGIN PASSWORD '{app}'\n"
    );
    if version >= 15 {
        statements.push_str("GRANT SET ON PARAMETER session_replication_role TO admin\n");
    }
    statements
}

fn build(version: u32, setup: &str, data: &Path) {
    run(server_program(version, "initdb").args(INITDB).arg(data));

    let mut backend = server_program(version, "postgres")
        .args(["--single", "-F", "-c", "exit_on_error=on", "-D"])
        .arg(data)
        .arg("postgres")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .expect("start a single-user backend");
    backend.stdin.take().expect("a pipe").write_all(setup.as_bytes()).expect("send the setup");
    let output = backend.wait_with_output().expect("wait for the backend");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-Rp").arg(from).arg(to));
}
