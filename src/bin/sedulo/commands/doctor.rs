//! `sedulo doctor`: checks the installation, and prints one line for each finding.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::common::exit::{Exit, Outcome};
use crate::common::flags::Global;
use crate::common::output::{self, BAD, GOOD, Stream};
use crate::common::runtime::SHUTDOWN_DEADLINE;

#[derive(Args)]
pub struct DoctorArgs {
    /// The folder that you will work in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
}

#[derive(Serialize)]
pub struct Row {
    check: String,
    pub ok: bool,
    pub detail: String,
}

impl Row {
    pub fn new(check: &str, ok: bool, detail: &str) -> Self {
        Self { check: check.to_owned(), ok, detail: detail.to_owned() }
    }

    pub fn print(&self) {
        let (style, mark) = if self.ok { (GOOD, "✓") } else { (BAD, "✗") };
        Stream::Out.line(style, &format!("{mark} {:9} {}", self.check, self.detail));
    }
}

pub async fn run(global: &Global, DoctorArgs { workspace }: DoctorArgs) -> Outcome {
    let mut rows = Vec::new();
    match global.builder().set("model.max_retries", 0).build().await {
        Err(error @ sedulo::Error::Settings(_)) => rows.push(Row::new("settings", false, &error.to_string())),
        Err(error) => rows.push(Row::new("storage", false, &error.to_string())),
        Ok(runtime) => {
            rows.extend(runtime.warnings().iter().map(|warning| Row::new("settings", false, warning)));
            rows.extend(runtime.warnings().is_empty().then(|| Row::new("settings", true, "they are valid")));
            let mut findings = runtime.profile(&global.profile)?.diagnose(&workspace).await;
            // If the profiles cannot be listed, the finding on the storage says why.
            for other in
                runtime.profiles().await.unwrap_or_default().iter().filter(|name| **name != global.profile)
            {
                findings.extend(runtime.profile(other)?.diagnose_sessions().await);
            }
            rows.extend(findings.iter().map(|found| Row::new(&found.check, found.ok, &found.detail)));
            runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        }
    }
    if global.json {
        output::json(&rows);
    } else {
        rows.iter().for_each(Row::print);
    }
    Ok(if rows.iter().all(|row| row.ok) { Exit::Done } else { Exit::Failed })
}
