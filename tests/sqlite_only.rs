//! Keeps `sqlite-only.txt` true when tests are moved or renamed.

use crate::support::entries;

#[test]
fn every_entry_matches_a_test() {
    let listing =
        std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap();
    let tests = String::from_utf8(listing.stdout).unwrap();
    let mut stale = entries(include_str!("sqlite-only.txt"));
    stale.retain(|entry| !tests.lines().any(|test| test.starts_with(entry)));
    assert_eq!(stale, [""; 0]);
}
