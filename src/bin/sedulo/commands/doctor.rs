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
struct Row {
    check: String,
    ok: bool,
    detail: String,
}

pub async fn run(global: &Global, DoctorArgs { workspace }: DoctorArgs) -> Outcome {
    let row = |check: &str, ok, detail: &str| Row { check: check.to_owned(), ok, detail: detail.to_owned() };
    let mut rows = Vec::new();
    match global.builder().set("model.max_retries", 0).build().await {
        Err(error @ sedulo::Error::Settings(_)) => rows.push(row("settings", false, &error.to_string())),
        Err(error) => rows.push(row("storage", false, &error.to_string())),
        Ok(runtime) => {
            rows.extend(runtime.warnings().iter().map(|warning| row("settings", false, warning)));
            rows.extend(runtime.warnings().is_empty().then(|| row("settings", true, "they are valid")));
            let mut findings = runtime.profile(&global.profile)?.diagnose(&workspace).await;
            // If the profiles cannot be listed, the finding on the storage says why.
            for other in
                runtime.profiles().await.unwrap_or_default().iter().filter(|name| **name != global.profile)
            {
                findings.extend(runtime.profile(other)?.diagnose_sessions().await);
            }
            rows.extend(findings.iter().map(|found| row(&found.check, found.ok, &found.detail)));
            runtime.shutdown(SHUTDOWN_DEADLINE).await?;
        }
    }
    if global.json {
        output::json(&rows);
    }
    for Row { check, ok, detail } in rows.iter().filter(|_| !global.json) {
        Stream::Out.line(
            if *ok { GOOD } else { BAD },
            &format!("{} {check:9} {detail}", if *ok { "✓" } else { "✗" }),
        );
    }
    Ok(if rows.iter().all(|row| row.ok) { Exit::Done } else { Exit::Failed })
}
