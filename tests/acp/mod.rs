//! `sedulo acp`, driven line by line and by the protocol's own Python client.

mod editor;
mod protocol;
mod python_client;
