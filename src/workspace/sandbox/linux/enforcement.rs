//! Finds out what this machine can enforce, and says so in words.

use std::sync::LazyLock;

use landlock::{ABI, AccessFs, LandlockStatus, Ruleset, RulesetAttr};

use super::namespaces::Namespaces;
use super::restrict::Sockets;
use crate::base::programs::system_program;
use crate::workspace::sandbox::Policy;

/// The version of Landlock that the kernel has. Restricting a throwaway thread is the way to learn it.
pub(super) static LANDLOCK: LazyLock<ABI> = LazyLock::new(|| {
    let probe = || Ruleset::default().handle_access(AccessFs::Execute)?.create()?.restrict_self();
    match std::thread::Builder::new().spawn(probe).map(|thread| thread.join()) {
        Ok(Ok(Ok(status))) => match status.landlock {
            LandlockStatus::Available { effective_abi, .. } => effective_abi,
            LandlockStatus::NotEnabled | LandlockStatus::NotImplemented => ABI::Unsupported,
        },
        _ => ABI::Unsupported,
    }
});

/// Says why this machine can have no sandbox, if it cannot.
pub(in crate::workspace::sandbox) fn missing_support() -> Option<&'static str> {
    static HAS_PROGRAMS: LazyLock<bool> =
        LazyLock::new(|| ["bash", "setsid"].into_iter().all(|name| system_program(name).is_ok()));
    if *LANDLOCK == ABI::Unsupported {
        Some("this system has no Landlock, which needs Linux 5.13 or later")
    } else {
        (!*HAS_PROGRAMS).then_some("this system lacks bash or setsid")
    }
}

pub(in crate::workspace::sandbox) fn serious_gap() -> Option<&'static str> {
    (*LANDLOCK < ABI::V3).then_some(
        "before Linux 6.2, a sandbox without namespaces cannot stop a command from emptying your files; `sedulo \
         doctor` says whether this machine has namespaces",
    )
}

/// What one sandbox enforces.
#[derive(Clone, Debug)]
pub(crate) struct Enforcement {
    landlock: ABI,
    /// Why there are no namespaces, if there are none.
    no_namespaces: Option<String>,
    has_all_layers: bool,
    is_isolated: bool,
    has_network: bool,
    allows_unix_sockets: bool,
}

impl Enforcement {
    pub(super) fn of(policy: &Policy, namespaces: &Result<Namespaces, String>, sockets: &Sockets) -> Self {
        Self {
            landlock: *LANDLOCK,
            no_namespaces: namespaces.as_ref().err().cloned(),
            has_all_layers: namespaces.as_ref().is_ok_and(Namespaces::has_all_layers),
            is_isolated: policy.sandbox().isolate,
            has_network: policy.sandbox().has_network(),
            allows_unix_sockets: sockets.allows_unix,
        }
    }

    pub(crate) fn describe(&self) -> String {
        let (alone, before) = (self.no_namespaces.is_some(), |version: ABI| self.landlock < version);
        let mut text = format!("Landlock ABI {}", self.landlock as u8);
        text += &match &self.no_namespaces {
            Some(reason) => format!(" without namespaces ({reason})"),
            None => " with namespaces".to_owned(),
        };
        text += if self.has_network { "; the network is open" } else { "; the network is closed" };
        if !self.is_isolated {
            text += if self.has_all_layers { "; caches have a layer" } else { "; caches are mirrored" };
        }
        let gaps = [
            (alone && before(ABI::V3), "empty your files"),
            (alone && before(ABI::V6), "signal your other processes"),
            (alone, "change the modes and times of your files"),
            (alone && !self.is_isolated, "see your processes' command lines and the names in sedulo's home"),
            (alone, "leave a daemon running"),
            (
                self.allows_unix_sockets && before(ABI::V9),
                "connect to a Unix socket that appears after the session's first command",
            ),
            (
                self.allows_unix_sockets && before(ABI::V6) && self.has_network,
                "connect to abstract Unix sockets",
            ),
        ];
        let limits = [
            (before(ABI::V2), "move or link a file from one folder to another"),
            (!self.allows_unix_sockets, "use Unix sockets of their own"),
            (alone && !self.has_network, "reach servers of their own"),
        ];
        for (start, items) in [(". Commands can still ", &gaps[..]), (". Commands cannot ", &limits[..])] {
            let items = Vec::from_iter(items.iter().filter(|(applies, _)| *applies).map(|(_, what)| *what));
            if !items.is_empty() {
                text += &format!("{start}{}", items.join("; "));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::{ABI, Enforcement};

    #[test]
    fn each_gap_of_an_older_kernel_is_named_until_the_version_that_closes_it() {
        let on = |landlock| {
            let no_namespaces = Some("refused".to_owned());
            let (has_network, allows_unix_sockets) = (true, true);
            Enforcement {
                landlock,
                no_namespaces,
                has_all_layers: false,
                is_isolated: false,
                has_network,
                allows_unix_sockets,
            }
            .describe()
        };
        for (gap, last_with, first_without) in [
            ("from one folder to another", ABI::V1, ABI::V2),
            ("empty your files", ABI::V2, ABI::V3),
            ("signal your other processes", ABI::V5, ABI::V6),
            ("a Unix socket that appears", ABI::V8, ABI::V9),
        ] {
            assert!(on(last_with).contains(gap) && !on(first_without).contains(gap), "{gap}");
        }
    }
}
