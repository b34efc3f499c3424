//! Usage, errors as JSON, and credentials.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use segue_testkit::{
    Database, NEWEST, Output, Process, Role, Server, assert_same, program, search_path, temp_folder,
};

use crate::failpoints::Gate;
use crate::shop::shop;
use crate::support::{Fixture, segue};

/// Starts every role's password.
const SECRET: &str = "hunter2";

#[test]
fn mistakes_in_the_command_line_exit_2_in_text_and_in_json() {
    let (fixture, segue) = (Fixture::new(), segue());
    let (from, to) = (fixture.from.as_str(), fixture.to.as_str());
    for arguments in [
        &["frobnicate"][..],
        &["move", "shop", "--from", from],
        &["move", "no spaces", "--from", from, "--to", to],
        &["move", "shop", from, to],
        &["copy", "--from", "oracle://admin:hunter2@127.0.0.1/shop", "--to", to],
        &["copy", "--from", from, "--to", to, "--chunk-bytes", "1"],
        &["wait", "shop", "--timeout", "soon"],
    ] {
        let text = segue.run(arguments).exits(2);
        assert!(text.stdout.is_empty() && text.stderr.contains("error"), "{text}");
        let json = segue.run(&[arguments, &["--json"]].concat()).exits(2);
        assert_eq!(json.json()["error"]["kind"], "usage");
        [text, json].iter().for_each(assert_no_secret);
    }
    segue.run(&["--help"]).ok().says("switch");
    segue.run(&["--version"]).ok().says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_failure_is_one_json_object_with_a_hint() {
    for command in ["run", "show", "verify", "switch", "reverse", "complete", "abort"] {
        let output = segue().run(&[command, "absent", "--json"]).exits(1);
        assert_eq!(output.stdout.lines().count(), 1, "{output}");
        let error = &output.json()["error"];
        assert_eq!(error["kind"], "failed");
        assert!(error["message"].as_str().unwrap().contains("no workflow absent"), "{output}");
        assert!(error["hint"].is_string(), "{output}");
    }
}

#[test]
fn a_wrong_password_fails_without_being_shown() {
    let mut fixture = shop();
    fixture.to = fixture.to.replace(Role::Admin.password(), "hunter2-mistyped");
    let outputs = [
        fixture.once("check", &[]),
        fixture.once("copy", &[]),
        fixture.start_move(&[], &[]).wait(),
    ];
    for output in outputs {
        assert_no_secret(&output.exits(1).says("password authentication failed"));
    }
}

#[test]
fn passwords_reach_no_output_no_child_s_arguments_and_no_other_user() {
    let (fixture, spies) = (shop(), temp_folder());
    let (arguments, real) = (spies.path().join("arguments"), program(NEWEST, "pg_dump"));
    let spy = format!(
        "#!/bin/sh\necho \"$@\" >> '{}'\nexec '{}' \"$@\"\n",
        arguments.display(),
        real.get_program().display()
    );
    write_file(&spies.path().join("pg_dump"), &spy, 0o700);
    let path = format!("{}:{}", spies.path().display(), search_path(NEWEST).display());

    let mut outputs = vec![fixture.once("check", &[]), fixture.once("check", &["--json"])];
    let mut worker = fixture.start_move(&[], &[("PATH", &path)]);
    for command in ["wait", "show", "verify", "switch", "show", "reverse", "abort"] {
        outputs.extend([fixture.run(command, &[]), fixture.run(command, &["--json"])]);
    }
    outputs.push(fixture.segue.run(&["show"]));
    for file in fs::read_dir(fixture.segue.control()).unwrap().map(Result::unwrap) {
        let holds_secret =
            String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains(SECRET);
        let mode = file.metadata().unwrap().permissions().mode() & 0o777;
        assert!(!holds_secret || mode == 0o600, "{:?} has mode {mode:o}", file.file_name());
    }
    outputs.push(worker.terminate().ok());
    outputs.iter().for_each(assert_no_secret);

    let arguments = fs::read_to_string(arguments).unwrap();
    assert!(arguments.contains("--schema-only") || arguments.contains("--section"), "{arguments}");
    assert!(!arguments.contains(SECRET), "{arguments}");
}

#[test]
fn a_move_works_over_verified_tls_with_a_password_file() {
    let hba = "hostssl all,replication all 127.0.0.1/32 scram-sha-256";
    let server = Server::builder(NEWEST).tls().hba(hba).start();
    let mut fixture = Fixture::between(server.database(), server.absent_database()).with_items(100);
    let folder = temp_folder();
    let passwords = folder.path().join("pgpass");
    write_file(&passwords, &format!("*:*:*:admin:{}\n", Role::Admin.password()), 0o600);
    let environment = [("PGPASSFILE", passwords.to_str().unwrap())];
    let url = |host: &str, database: &Database| {
        let (port, name, root) = (server.port(), database.name(), server.root_certificate());
        let root = root.display();
        format!("postgres://admin@{host}:{port}/{name}?sslmode=verify-full&sslrootcert={root}")
    };

    (fixture.from, fixture.to) =
        (url("127.0.0.1", &fixture.source), url("localhost", &fixture.target));
    fixture.spawn_once("check", &[], &environment).wait().exits(1).says("certificate");

    fixture.from = url("localhost", &fixture.source);
    let mut worker = fixture.start_move(&[], &environment);
    fixture.wait_on(&mut worker);
    fixture.switch();
    fixture.target.execute("INSERT INTO visits VALUES (1)");
    fixture.wait();
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn the_user_and_password_may_come_from_the_environment() {
    let fixture = shop();
    let url = |database: &Database| {
        format!("postgres://127.0.0.1:{}/{}", database.server().port(), database.name())
    };
    let mut command = fixture.segue.command();
    command.args(["copy", "--from", &url(&fixture.source), "--to", &url(&fixture.target)]);
    command.env("PGUSER", Role::Admin.name()).env("PGPASSWORD", Role::Admin.password());
    assert_no_secret(&Process::spawn(&mut command).wait().ok());
    assert_same(&fixture.source, &fixture.target);
}

#[track_caller]
fn assert_no_secret(output: &Output) {
    assert!(!output.stdout.contains(SECRET) && !output.stderr.contains(SECRET), "{output}");
}

fn write_file(path: &Path, text: &str, mode: u32) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere() {
    for on_terminal in [true, false] {
        let fixture = shop();
        // The gate holds only the first chunk, so there must be no other.
        fixture.source.execute("DROP TABLE visits");
        let gate = Gate::at("copy.chunk.before");
        let mut copy = gate.hold(|rules| {
            let mut command = fixture.segue.command();
            command.args(["copy", "--from", &fixture.from, "--to", &fixture.to]);
            command.envs(rules.iter().copied()).env("TERM", "xterm");
            if on_terminal {
                Process::spawn_on_terminal(command)
            } else {
                Process::spawn(&mut command)
            }
        });
        copy.wait_for_log("copying, 0%");
        gate.open();
        let output = copy.wait().ok();
        assert_eq!(output.stderr.contains('░'), on_terminal, "{output}");
    }
}
