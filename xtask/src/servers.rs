//! Which servers the tests need, and where they are kept.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use rustix::process::{geteuid, umask};

use crate::conda::Conda;
use crate::drivers;

/// Each prefix with the packages that it holds. Two major versions cannot share one.
const PREFIXES: &[(&str, &[&str])] = &[
    ("postgres-13", &["postgresql 13.*"]),
    ("postgres-14", &["postgresql 14.*"]),
    ("postgres-15", &["postgresql 15.*"]),
    ("postgres-16", &["postgresql 16.*"]),
    ("postgres-17", &["postgresql 17.*"]),
    ("postgres-18", &["postgresql 18.*"]),
    ("mysql-8.0", &["mysql-server 8.0.*", "mysql-client 8.0.*"]),
    ("mysql-8.4", &["mysql-server 8.4.*", "mysql-client 8.4.*"]),
    ("mysql-9", &["mysql-server 9.*", "mysql-client 9.*"]),
    ("mongodb-6", &["mongodb 6.*"]),
    ("mongodb-8", &["mongodb 8.0.*", "mongo-tools 100.*"]),
];

/// Written last, so that an interrupted installation is done again.
const RECEIPT: &str = "installed.txt";

/// Installs whatever is missing, and returns the folder of prefixes.
pub fn install() -> Result<PathBuf> {
    // Under root the servers run as `nobody`, who has to read these files.
    umask(Mode::from_raw_mode(0o022));
    let folder = own_folder()?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock().context("cannot lock the servers' folder")?;

    let toolchains = drivers::missing_toolchains();
    install_prefixes(&folder, &[PREFIXES, &[("toolchains", &toolchains[..])]].concat())?;
    drivers::build(&folder)?;
    Ok(folder)
}

fn install_prefixes(folder: &Path, prefixes: &[(&str, &[&str])]) -> Result<()> {
    let missing: Vec<_> = (prefixes.iter())
        .filter(|(name, packages)| !is_installed(&folder.join(name), packages))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }

    let downloads = folder.join("downloads");
    let conda = Conda::new(&downloads)?;
    for (name, packages) in missing {
        let prefix = folder.join(name);
        eprintln!("installing {} in {}", packages.join(", "), prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        conda.install(packages, &prefix).with_context(|| format!("cannot install {name}"))?;
        fs::write(prefix.join(RECEIPT), packages.join("\n"))?;
    }
    Ok(fs::remove_dir_all(downloads)?)
}

fn is_installed(prefix: &Path, packages: &[&str]) -> bool {
    fs::read_to_string(prefix.join(RECEIPT)).unwrap_or_default() == packages.join("\n")
}

fn own_folder() -> Result<PathBuf> {
    let user = geteuid().as_raw();
    let folder = match std::env::var_os("SEGUE_SERVERS") {
        Some(folder) => path::absolute(folder)?,
        None => PathBuf::from(format!("/var/tmp/segue-servers-{user}")),
    };
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // The default name is predictable, and we run the programs that we find there.
    ensure!(
        fs::symlink_metadata(&folder)?.uid() == user,
        "{} belongs to another user; set SEGUE_SERVERS to a folder of your own",
        folder.display()
    );
    Ok(folder)
}
