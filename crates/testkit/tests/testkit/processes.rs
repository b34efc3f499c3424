use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use segue_testkit::{NEWEST, Process, Segue, Server, eventually};

#[test]
fn the_runner_reports_what_a_program_did() {
    let shell = Segue::new("sh");
    let output = shell.run(&["-c", r#"echo "{\"control\": \"$SEGUE_CONTROL\"}"; exit 3"#]).exits(3);
    assert_eq!(output.json()["control"], shell.control().to_str().unwrap());
    shell.run(&["-c", "pg_dump --version"]).ok().says(&format!(" {NEWEST}."));

    let mut process = shell.spawn(&["-c", "echo $WORD >&2; exec sleep 100"], &[("WORD", "ready")]);
    process.wait_for_log("ready");
    assert!(process.peak_rss_bytes() > 0 || !cfg!(target_os = "linux"));
    process.terminate().exits(128 + 15);
}

#[test]
fn a_killed_test_leaves_no_server_or_folder() {
    const IS_VICTIM: &str = "TESTKIT_VICTIM";
    if std::env::var_os(IS_VICTIM).is_some() {
        let server = Server::new(NEWEST);
        eprintln!("{} {} started", server.port(), server.socket_folder().display());
        return eventually("this process is killed", || false);
    }

    let mut victim = Process::spawn(
        Command::new(std::env::current_exe().unwrap())
            .args(["a_killed_test_leaves_no_server_or_folder", "--nocapture"])
            .env(IS_VICTIM, "1"),
    );
    victim.wait_for_log(" started");
    let report = victim.kill().stderr;
    let words: Vec<_> = report.split(' ').collect();
    let (port, scratch) = (words[0].parse().unwrap(), Path::new(words[1]).parent().unwrap());
    eventually("the folder is gone", || !scratch.exists());
    eventually("the port is free", || TcpListener::bind(("127.0.0.1", port)).is_ok());
}
