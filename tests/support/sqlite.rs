//! Plants a fault in a home's SQLite database.

use super::World;

/// A statement that never ends, which holds a process still until the test kills it.
pub const FOREVER: &str =
    "SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n)";

/// Makes the database run the statement `action` when a change's files are written and the change is about to be
/// confirmed. `None` removes the fault again.
pub fn on_confirm(world: &World, action: Option<&str>) {
    let database = rusqlite::Connection::open(world.home.join("state.db")).unwrap();
    let trigger =
        action.map(|action| format!("CREATE TRIGGER fault BEFORE UPDATE ON steps BEGIN {action}; END"));
    database.execute_batch(&trigger.unwrap_or("DROP TRIGGER fault".to_owned())).unwrap();
}
