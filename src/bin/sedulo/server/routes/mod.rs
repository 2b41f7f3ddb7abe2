//! The routes of the HTTP API, with one file for each subject.

mod chat;
mod completion;
mod completion_fields;
mod completion_stream;
mod curation;
mod events;
mod goals;
mod images;
mod learning;
pub mod metrics;
mod people;
mod provisioning;
mod sessions;
mod workspaces;

use super::api::Api;

pub fn all() -> Api {
    let mut api = Api::default();
    for add in [people::add, sessions::add, goals::add, events::add, learning::add, curation::add, chat::add]
    {
        add(&mut api);
    }
    provisioning::add(&mut api);
    workspaces::add(&mut api);
    api
}
