//! Today's binary has every command, flag and route in `commands.txt` and `routes.txt`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::support::{World, entries};

/// Gives the entries that the binary lacks. An entry is a command such as `sedulo goal`, with at most one flag.
async fn missing_commands<'a>(list: &[&'a str]) -> Vec<&'a str> {
    let (world, mut pages, mut missing) = (World::new().await, HashMap::new(), Vec::new());
    for entry in list {
        let (command, flag) = match entry.rsplit_once(' ') {
            Some((command, flag)) if flag.starts_with('-') => (command, Some(flag)),
            _ => (*entry, None),
        };
        if let Entry::Vacant(page) = pages.entry(command) {
            let args = Vec::from_iter(command.split(' ').skip(1).chain(["--help"]));
            page.insert(world.run(&args).await.out);
        }
        // An unknown last word can be taken for an argument, and then the help of the parent command is printed.
        let page = &pages[command];
        let is_its_page = page.replace('\n', " ").contains(&format!("Usage: {command} "));
        if !is_its_page || flag.is_some_and(|flag| !defines_flag(page, flag)) {
            missing.push(*entry);
        }
    }
    missing
}

/// Whether a help page has a line for this flag. A mention in the description of another flag does not count.
fn defines_flag(page: &str, flag: &str) -> bool {
    // A flag's line is indented by six spaces at most, and a description that wraps is indented further.
    let mut lines = page.lines().filter(|line| line.starts_with("  ") && !line.starts_with("       "));
    lines.any(|line| {
        let names = line.split_whitespace().take_while(|word| word.starts_with('-'));
        names.map(|name| name.trim_end_matches(',')).any(|name| name == flag)
    })
}

/// Gives the entries, such as `GET /v1/profiles`, that the server's OpenAPI document lacks.
async fn missing_routes<'a>(list: &[&'a str]) -> Vec<&'a str> {
    let world = World::new().await;
    let document = world.serve(&[]).await.get("/openapi.json").await.is(200);
    let is_missing = |entry: &&str| {
        let (method, route) = entry.split_once(' ').unwrap();
        !document["paths"][route][method.to_lowercase()].is_object()
    };
    list.iter().copied().filter(is_missing).collect()
}

#[tokio::test]
async fn every_released_command_and_flag_still_exists() {
    assert_eq!(missing_commands(&entries(include_str!("commands.txt"))).await, [""; 0]);
}

#[tokio::test]
async fn every_released_route_still_exists() {
    assert_eq!(missing_routes(&entries(include_str!("routes.txt"))).await, [""; 0]);
}

#[tokio::test]
async fn a_command_or_flag_that_does_not_exist_is_reported() {
    let absent =
        ["sedulo gone", "sedulo ask gone", "sedulo goal --max", "sedulo ask --check", "sedulo goal -x"];
    assert_eq!(missing_commands(&[&absent[..], &["sedulo goal --check"]].concat()).await, absent);
}

#[tokio::test]
async fn a_route_or_method_that_does_not_exist_is_reported() {
    let absent = ["GET /v1/gone", "DELETE /v1/profiles"];
    assert_eq!(missing_routes(&[&absent[..], &["GET /v1/profiles"]].concat()).await, absent);
}
