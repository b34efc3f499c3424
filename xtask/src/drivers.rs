//! Builds and lints the client programs in other languages that test the proxy, and fetches
//! the servers that come as jars.

use std::env;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The programs that the clients and scripts need, each with the package that has it.
const TOOLCHAINS: &[(&str, &str)] = &[
    ("python3", "python 3.12.*"),
    ("go", "go-nocgo >=1.26"),
    ("npm", "nodejs 22.*"),
    ("javac", "openjdk 21.*"),
    ("mvn", "maven 3.*"),
    ("shellcheck", "shellcheck"),
];

const BUILD: &str = "
    cd python; python3 -m venv .venv; .venv/bin/pip install --quiet --requirement requirements.txt
    cd ../go; go build -o client .
    cd ../node; npm ci --silent --no-audit --no-fund; ln -s \"$(command -v node)\" node
    cd ../java; mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=jars
    javac -Xlint:all -Werror -cp 'jars/*' *.java; ln -s \"$(command -v java)\" java
    cd ../kafka; mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=jars
    cd ../debezium; mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=jars
    javac -proc:none -cp 'jars/*' Relay.java";

const LINT: &str = "
    shellcheck \"$PROJECT/.ci/run\" \"$PROJECT\"/examples/*.sh
    cd python; .venv/bin/ruff check --quiet
    cd ../go; test -z \"$(gofmt -l .)\"; go vet .; go tool staticcheck .
    cd ../node; npx eslint .
    cd ../java; mvn --batch-mode --quiet checkstyle:check
    cd ../debezium; mvn --batch-mode --quiet checkstyle:check";

/// The packages of the toolchains that this machine lacks.
pub fn missing_toolchains() -> Vec<&'static str> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_there = |program: &str| env::split_paths(&path).any(|it| it.join(program).is_file());
    TOOLCHAINS.iter().filter(|(program, _)| !is_there(program)).map(|it| it.1).collect()
}

/// Builds a copy of the clients in `servers`, unless it is up to date.
pub fn build(servers: &Path) -> Result<()> {
    let source = Path::new(PROJECT).join("crates/segue/tests/drivers");
    let mut recipe = DefaultHasher::new();
    BUILD.hash(&mut recipe);
    for file in files(&source)? {
        fs::read(file)?.hash(&mut recipe);
    }
    let (folder, recipe) = (servers.join("drivers"), recipe.finish().to_string());
    let receipt = folder.join("built.txt");
    if fs::read_to_string(&receipt).is_ok_and(|built| built == recipe) {
        return Ok(());
    }
    eprintln!("building the test clients in {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    for file in files(&source)? {
        let copy = folder.join(file.strip_prefix(&source)?);
        fs::create_dir_all(copy.parent().context("a file has a folder")?)?;
        fs::copy(file, copy)?;
    }
    run(servers, BUILD)?;
    Ok(fs::write(receipt, recipe)?)
}

pub fn lint(servers: &Path) -> Result<()> {
    run(servers, LINT)
}

fn run(servers: &Path, script: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([servers.join("toolchains/bin")]))?;
    let mut shell = Command::new("sh");
    shell
        .args(["-e", "-c", script])
        .env("PATH", path)
        .env("PROJECT", PROJECT)
        // Maven ignores `HOME`, and a service account may have no home folder of its own.
        .env("MAVEN_OPTS", "-Dmaven.repo.local=../maven")
        .current_dir(servers.join("drivers"));
    ensure!(shell.status()?.success(), "one of these commands failed:{script}");
    Ok(())
}

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    found.sort();
    Ok(found)
}
