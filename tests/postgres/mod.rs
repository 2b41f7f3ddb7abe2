//! Tests what only the PostgreSQL storage does. `.ci/postgres` runs these, and then runs the other tests on PostgreSQL.

mod cluster;
mod connecting;
mod copying;
mod edge_cases;
mod faults;
mod hand_edits;
mod own_server;
mod tls;

use crate::server::served::until_true;
use crate::support::World;
use crate::support::postgres::{new_database, sql};

async fn world() -> World {
    World::on(Some(new_database())).await
}

impl World {
    fn sql(&self, script: &str) -> String {
        sql(self.database.as_ref().unwrap(), script)
    }

    /// Starts a server with a home of its own, as if on another machine. All the nodes share their workspaces.
    async fn node(&self, name: &str, settings: &[&str]) -> crate::server::served::Served {
        let mut command = self.serve_command(settings);
        command
            .env("SEDULO_HOME", self.root.join(name))
            .env("SEDULO_SERVER__WORKSPACE_ROOTS", self.served_folder(""));
        crate::server::served::Served::start(&mut command).await
    }

    async fn until_nodes_alive(&self, count: usize) {
        until_true(async || {
            self.sql("SELECT count(*) FROM nodes WHERE expires > now()") == count.to_string()
        })
        .await;
    }
}
