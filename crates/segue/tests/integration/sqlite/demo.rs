use segue_testkit::temp_folder;

use crate::support::segue;

#[test]
fn the_demo_shows_its_commands_balances_its_ledger_and_leaves_nothing() {
    let (segue, folder) = (segue(), temp_folder());
    let output = segue.spawn(&["demo"], &[("TMPDIR", folder.path().to_str().unwrap())]).wait().ok();
    let typed =
        output.stdout.lines().filter_map(|line| line.strip_prefix("$ segue ")?.split(' ').next());
    let expected = ["check", "move", "wait", "verify", "switch", "reverse", "wait", "abort"];
    assert_eq!(typed.collect::<Vec<_>>(), expected);
    output.says("Both files held each of them exactly once");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(segue.control().read_dir().map_or(0, Iterator::count), 0);
}
