//! Measures how the time of a curator's run grows with the number of skills. In each run, half of the skills go stale
//! and the other half are archived.

use std::time::{Duration, Instant};

const RUNS: usize = 5;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    for skills in [100, 1000] {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let home = tempfile::tempdir()?;
            let profile = home.path().join("profiles/default");
            std::fs::create_dir_all(profile.join("records"))?;
            for number in 0..skills {
                let (name, days) = (format!("skill-{number}"), if number % 2 == 0 { 20 } else { 40 });
                let since = jiff::Timestamp::now() - Duration::from_secs(days * 24 * 3600);
                let text =
                    format!("---\nname: {name}\ndescription: One of many.\n---\n{}", "A step.\n".repeat(200));
                std::fs::create_dir_all(profile.join("learned").join(&name))?;
                std::fs::write(profile.join(format!("learned/{name}/SKILL.md")), text)?;
                let record = serde_json::json!({"made_by": "review", "since": since});
                std::fs::write(profile.join(format!("records/{name}.json")), record.to_string())?;
            }
            let runtime = sedulo::Runtime::builder().home(home.path()).build().await?;
            let started = Instant::now();
            assert_eq!(runtime.profile("default")?.curator().run().await?.actions.len(), skills);
            times.push(started.elapsed());
            runtime.shutdown(Duration::from_secs(10)).await?;
        }
        times.sort();
        println!("{skills} skills: {:.0?}", times[RUNS / 2]);
    }
    Ok(())
}
