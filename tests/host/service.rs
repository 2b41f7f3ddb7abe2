//! Runs `examples/service.rs` as a process, and kills it while a call waits for approval.

#[allow(dead_code, reason = "the test calls `serve` in place of `main`")]
#[path = "../../examples/service.rs"]
mod example;

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Process, World, soon};

/// Makes the test below serve, so that the test binary can be the example's process.
const DATABASE_VARIABLE: &str = "EXAMPLE_SERVICE_DATABASE";

struct Service {
    process: Process,
    url: String,
}

impl Service {
    async fn start(world: &World) -> Self {
        let mut command = world.program(std::env::current_exe().unwrap().to_str().unwrap());
        command.args(["host::service::", "--nocapture"]).env(DATABASE_VARIABLE, world.root.join("desk.db"));
        let mut process = Process::spawn(&mut command);
        Self { url: process.after_words("listening on ").await, process }
    }

    async fn request(&self, shop: &str, method: Method, path: &str, body: &'static str) -> (u16, Value) {
        let request = reqwest::Client::new().request(method, format!("{}{path}", self.url)).body(body);
        let response = request.header("x-api-key", format!("key-of-{shop}")).send().await.unwrap();
        (
            response.status().as_u16(),
            serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default(),
        )
    }

    /// Asks until the answer has a value at `pointer`, since the service sends no events.
    async fn poll(&self, shop: &str, path: &str, pointer: &str) -> Value {
        soon(async {
            loop {
                match self.request(shop, Method::GET, path, "").await.1.pointer(pointer) {
                    Some(value) if !value.is_null() => return value.clone(),
                    _ => tokio::time::sleep(Duration::from_millis(10)).await,
                }
            }
        })
        .await
    }
}

#[tokio::test]
async fn the_example_is_killed_while_approvals_wait_and_finishes_after_a_restart() {
    if let Ok(file) = std::env::var(DATABASE_VARIABLE) {
        return example::serve(&file, "127.0.0.1:0").await.unwrap();
    }
    let world = World::new().await;
    world.server.always(|seen| match seen.purpose() {
        "judge" => Answer::verdict("done", "Resolved."),
        _ if !seen.follows_tool() => Answer::call("refund", json!({"order": 7})),
        _ => {
            let cents = seen.last_text().split(' ').find_map(|word| word.parse::<u32>().ok()).unwrap_or(0);
            Answer::text(&json!({"refunded_cents": cents, "reply": "Sorry."}).to_string())
        }
    });
    let service = Service::start(&world).await;
    let mut waiting = Vec::new();
    for shop in ["north", "south"] {
        let (_, ticket) = service.request(shop, Method::POST, "/tickets", "Order 7 is broken.").await;
        let call = service.poll(shop, "/approvals", "/0/id").await;
        waiting.push([ticket, call].map(|id| id.as_str().unwrap().to_owned()));
    }
    service.process.kill().await;

    let service = Service::start(&world).await;
    let [[north_ticket, north_call], [south_ticket, south_call]] = &waiting[..] else { unreachable!() };
    let (allow, deny) = (format!("/approvals/{north_call}/allow"), format!("/approvals/{south_call}/deny"));
    assert_eq!(service.request("south", Method::POST, &allow, "").await.0, 404);
    assert_eq!(service.request("south", Method::GET, &format!("/tickets/{north_ticket}"), "").await.0, 404);
    assert_eq!(service.request("nobody", Method::GET, "/approvals", "").await.0, 401);
    assert_eq!(service.request("north", Method::POST, &allow, "").await.0, 200);
    assert_eq!(service.request("north", Method::POST, &allow, "").await.0, 404);
    assert_eq!(service.request("south", Method::POST, &deny, "").await.0, 200);

    for (shop, ticket, cents) in [("north", north_ticket, 2500), ("south", south_ticket, 0)] {
        let resolution = service.poll(shop, &format!("/tickets/{ticket}"), "/resolution").await;
        assert_eq!(resolution, json!({"refunded_cents": cents, "reply": "Sorry."}));
    }
    let database = rusqlite::Connection::open(world.root.join("desk.db")).unwrap();
    let refunded =
        database.query_row("SELECT group_concat(shop) FROM refunds", [], |row| row.get::<_, String>(0));
    assert_eq!(refunded.unwrap(), "north");
    assert_eq!(world.server.seen("main").len(), 4, "the restart must not ask the model again");
}
