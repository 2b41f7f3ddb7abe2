//! A support desk for two shops, on axum and sqlx. The agent works on a ticket with one tool, `refund`, which waits for
//! a person's approval, and ends with a typed `Resolution`. Kill the service at any moment: it goes on when it starts.
//!
//! ```sh
//! cargo run --example service -- desk.db 127.0.0.1:3000
//! curl -H 'x-api-key: key-of-north' -d 'Order 7 arrived broken.' 127.0.0.1:3000/tickets
//! curl -H 'x-api-key: key-of-north' 127.0.0.1:3000/approvals
//! curl -H 'x-api-key: key-of-north' -X POST 127.0.0.1:3000/approvals/ID/allow
//! curl -H 'x-api-key: key-of-north' 127.0.0.1:3000/tickets/ID
//! ```

use std::time::Duration;

use axum::extract::{FromRequestParts, Path};
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use schemars::JsonSchema;
use sedulo::{AnswerSchema, Error, Goal, GoalStatus, HostTool, Profile, Runtime, SessionId};
use sedulo::{ToolContext, ToolError, WaitingCall};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS shops (name TEXT PRIMARY KEY, api_key TEXT NOT NULL UNIQUE);
    CREATE TABLE IF NOT EXISTS orders (shop TEXT, number INTEGER, cents INTEGER, PRIMARY KEY (shop, number));
    CREATE TABLE IF NOT EXISTS refunds (shop TEXT NOT NULL, number INTEGER NOT NULL, cents INTEGER NOT NULL);
    INSERT OR IGNORE INTO shops VALUES ('north', 'key-of-north'), ('south', 'key-of-south');
    INSERT OR IGNORE INTO orders VALUES ('north', 7, 2500), ('south', 7, 9900);";

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The order's number.
    order: u32,
}

/// What the agent must end a ticket with.
#[derive(Deserialize, Serialize, JsonSchema)]
struct Resolution {
    refunded_cents: u32,
    /// The reply to send to the customer.
    reply: String,
}

#[derive(Serialize)]
struct Ticket {
    /// This is null while the agent works or waits.
    status: Option<GoalStatus>,
    resolution: Option<Resolution>,
}

/// Refunds an order. The shop comes from the session, so the model cannot reach another shop's orders.
async fn refund(database: SqlitePool, args: Refund, context: ToolContext) -> Result<String, ToolError> {
    let insert = "INSERT INTO refunds SELECT * FROM orders WHERE shop = ? AND number = ? RETURNING cents";
    let query = sqlx::query_scalar(insert).bind(context.profile()).bind(args.order);
    let cents: u32 = query.fetch_all(&database).await?.pop().ok_or("there is no such order")?;
    Ok(format!("refunded {cents} cents"))
}

#[derive(Clone)]
struct Desk {
    database: SqlitePool,
    runtime: Runtime,
}

/// The profile of the shop whose key came with the request.
struct Shop(Profile);

impl FromRequestParts<Desk> for Shop {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, desk: &Desk) -> Result<Self, Failure> {
        let key = request.headers.get("x-api-key").and_then(|key| key.to_str().ok());
        let query = sqlx::query_scalar("SELECT name FROM shops WHERE api_key = ?").bind(key);
        let name: Option<String> = query.fetch_optional(&desk.database).await.map_err(Failure::internal)?;
        Ok(Self(desk.runtime.profile(&name.ok_or(Failure(StatusCode::UNAUTHORIZED))?)?))
    }
}

struct Failure(StatusCode);

impl Failure {
    fn internal(cause: impl std::fmt::Display) -> Self {
        eprintln!("{cause}");
        Self(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::SessionNotFound(_) | Error::NotFound(_) => Self(StatusCode::NOT_FOUND),
            Error::InvalidInput(_) => Self(StatusCode::BAD_REQUEST),
            other => Self::internal(other),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

/// Starts the work, and returns as soon as the goal is stored. The session's id is the ticket's.
async fn open_ticket(Shop(shop): Shop, text: String) -> Result<Json<SessionId>, Failure> {
    let session = shop.open_session_without_workspace().await?;
    let goal = Goal::new(format!("Resolve this ticket: {text}")).schema(AnswerSchema::of::<Resolution>());
    drop(session.start_goal(goal).await?);
    Ok(Json(session.id().clone()))
}

async fn show_ticket(Shop(shop): Shop, Path(id): Path<SessionId>) -> Result<Json<Ticket>, Failure> {
    let outcome = shop.goal(id).await?.and_then(|goal| goal.outcome);
    let status = outcome.as_ref().map(|outcome| outcome.status);
    let resolution = outcome.and_then(|outcome| outcome.output).map(serde_json::from_value).transpose();
    Ok(Json(Ticket { status, resolution: resolution.map_err(Failure::internal)? }))
}

async fn list_approvals(Shop(shop): Shop) -> Result<Json<Vec<WaitingCall>>, Failure> {
    Ok(Json(shop.waiting_calls().await?))
}

async fn allow(Shop(shop): Shop, Path(id): Path<String>) -> Result<(), Failure> {
    Ok(shop.allow_call(&id).await?)
}

async fn deny(Shop(shop): Shop, Path(id): Path<String>) -> Result<(), Failure> {
    Ok(shop.deny_call(&id).await?)
}

/// Serves the database in `file` on `address`, until Ctrl-C.
pub async fn serve(file: &str, address: &str) -> Result<(), Box<dyn std::error::Error>> {
    let database =
        SqlitePool::connect_with(SqliteConnectOptions::new().filename(file).create_if_missing(true)).await?;
    sqlx::raw_sql(SCHEMA).execute(&database).await?;

    let pool = database.clone();
    let tool = HostTool::new("refund", "Refund an order in full.", move |args, context| {
        refund(pool.clone(), args, context)
    });
    // `serving` lets a call wait with nobody listening, and takes up unfinished goals after a restart.
    let builder =
        Runtime::builder().serving().without_built_in_tools().tool(tool).set("approvals.ask", "refund");
    let runtime = builder.build().await?;

    let app = Router::new()
        .route("/tickets", post(open_ticket))
        .route("/tickets/{id}", get(show_ticket))
        .route("/approvals", get(list_approvals))
        .route("/approvals/{id}/allow", post(allow))
        .route("/approvals/{id}/deny", post(deny))
        .with_state(Desk { database, runtime: runtime.clone() });
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) }).await?;
    Ok(runtime.shutdown(Duration::from_secs(20)).await?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    match &Vec::from_iter(std::env::args())[..] {
        [_, file, address] => serve(file, address).await,
        _ => Err("usage: service DATABASE_FILE ADDRESS".into()),
    }
}
