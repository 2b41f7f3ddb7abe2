//! Opens, loads and lists sessions as the editor describes them.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, McpServer, NewSessionRequest, SessionInfo,
};
use sedulo::{Error, McpServerSpec, Profile, Result, Session, SessionId};

use crate::common::output::brief;

const MAX_MCP_SERVERS: usize = 64;
/// How many stored sessions one answer to `session/list` looks at.
const PAGE: usize = 1000;

pub async fn open(profile: Profile, request: NewSessionRequest) -> Result<Session> {
    let folders = request.additional_directories.iter().map(|folder| real_folder(folder));
    let profile =
        with_servers(profile, request.mcp_servers)?.with_folders(folders.collect::<Result<Vec<_>>>()?);
    profile.open_session(real_folder(&request.cwd)?).await
}

pub async fn load(profile: Profile, request: LoadSessionRequest) -> Result<Session> {
    let stored = profile.session_info(&*request.session_id.0).await?;
    if real_folder(&request.cwd)? != Path::new(&stored.workspace) {
        return Err(Error::InvalidInput(format!(
            "session {} works in {}; open that folder, or start a new session",
            stored.id, stored.workspace
        )));
    }
    with_servers(profile, request.mcp_servers)?.resume_session(stored.id).await
}

pub async fn list(profile: &Profile, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let folder = request.cwd.as_deref().map(real_folder).transpose()?;
    let page = profile.sessions(request.cursor.map(SessionId::from), PAGE).await?;
    let next = page.get(PAGE - 1).map(|last| last.id.to_string());
    let is_wanted = |stored: &sedulo::SessionInfo| {
        stored.turns > 0 && folder.as_ref().is_none_or(|folder| folder == Path::new(&stored.workspace))
    };
    let sessions = page.into_iter().filter(is_wanted).map(|stored| {
        SessionInfo::new(stored.id.to_string(), stored.workspace)
            .additional_directories(stored.folders.into_iter().map(PathBuf::from).collect())
            .title(stored.title)
            .updated_at(stored.updated.to_string())
    });
    Ok(ListSessionsResponse::new(sessions.collect()).next_cursor(next))
}

/// A relative path is refused, since the editor cannot know which folder it would start from.
fn real_folder(path: &Path) -> Result<PathBuf> {
    let refused =
        |why: String| Error::InvalidInput(format!("cannot use the folder `{}`: {why}", path.display()));
    if path.is_relative() {
        return Err(refused("give its absolute path".to_owned()));
    }
    path.canonicalize().map_err(|cause| refused(cause.to_string()))
}

fn with_servers(profile: Profile, servers: Vec<McpServer>) -> Result<Profile> {
    if servers.len() > MAX_MCP_SERVERS {
        return Err(Error::InvalidInput(format!(
            "the editor has more than {MAX_MCP_SERVERS} MCP servers; switch some off"
        )));
    }
    let unsupported = |name: &str| {
        Error::InvalidInput(format!(
            "the MCP server `{}` uses neither standard streams nor streamable HTTP; switch it off in the editor",
            brief(name, 80)
        ))
    };
    let specs = servers.into_iter().map(|server| match server {
        McpServer::Stdio(server) => {
            let env = server.env.into_iter().map(|variable| (variable.name, variable.value));
            Ok(McpServerSpec::command(&server.name, server.command.to_string_lossy(), server.args, env))
        }
        McpServer::Http(server) => {
            let headers = server.headers.into_iter().map(|header| (header.name, header.value));
            Ok(McpServerSpec::url(&server.name, server.url, headers))
        }
        McpServer::Sse(server) => Err(unsupported(&server.name)),
        _ => Err(unsupported("unknown")),
    });
    Ok(profile.with_mcp_servers(specs.collect::<Result<Vec<_>>>()?))
}
