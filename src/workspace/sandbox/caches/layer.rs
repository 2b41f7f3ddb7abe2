//! A writable layer over the user's caches, which keeps what commands add and forgets what they change or delete.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::super::Policy;
use super::super::policy::{Access, real};
use super::{TOOLS, own_folder};

/// The kernel lets only one mount write to a layer, so a profile has several for sessions that run at once. A further
/// session gets a layer that does not last.
const MAX_LAYERS: usize = 8;

/// One cache with the folders that the kernel needs to lay a layer over it.
#[derive(Clone, Debug)]
pub(in crate::workspace::sandbox) struct Overlay {
    pub(in crate::workspace::sandbox) cache: PathBuf,
    pub(in crate::workspace::sandbox) upper: PathBuf,
    pub(in crate::workspace::sandbox) work: PathBuf,
}

/// A layer that one sandbox holds.
#[derive(Debug)]
pub(in crate::workspace::sandbox) struct Layer {
    pub(in crate::workspace::sandbox) overlays: Vec<Overlay>,
    lock: Option<File>,
}

impl Layer {
    /// Takes the first layer that no other sandbox holds. `spare` is a temporary folder, for when all are held.
    pub(in crate::workspace::sandbox) fn take(
        policy: &Policy,
        access: &Access,
        spare: &Path,
    ) -> io::Result<Self> {
        let caches = caches(policy, access);
        if caches.is_empty() {
            return Ok(Self { overlays: Vec::new(), lock: None });
        }
        let folder = own_folder(policy);
        fs::create_dir_all(&folder)?;
        let free = (0..MAX_LAYERS).find_map(|number| {
            let lock = File::create(folder.join(format!("layer-{number}.lock"))).ok()?;
            lock.try_lock().ok().map(|()| (folder.join(format!("layer-{number}")), Some(lock)))
        });
        let (folder, lock) = free.unwrap_or_else(|| (spare.to_owned(), None));
        let overlay = |cache: PathBuf| {
            let own = folder.join(hex::encode(&Sha256::digest(cache.as_os_str().as_encoded_bytes())[..8]));
            let overlay = Overlay { cache, upper: own.join("upper"), work: own.join("work") };
            fs::create_dir_all(&overlay.upper)?;
            fs::create_dir_all(&overlay.work)?;
            overlay.changes().iter().try_for_each(|path| remove(path))?;
            Ok(overlay)
        };
        Ok(Self { overlays: caches.into_iter().map(overlay).collect::<io::Result<_>>()?, lock })
    }

    /// Whether commands now see any of the user's cached files as changed or deleted.
    pub(in crate::workspace::sandbox) fn has_changes(&self) -> bool {
        self.overlays.iter().any(|overlay| !overlay.changes().is_empty())
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        // The kernel leaves a folder that nobody may enter, which would stop the user from deleting the layer.
        for overlay in &self.overlays {
            let _ = fs::set_permissions(overlay.work.join("work"), Permissions::from_mode(0o700));
        }
        // A child that another thread has just forked shares the lock, so closing the file might not release it.
        let _ = self.lock.as_ref().map(File::unlock);
    }
}

impl Overlay {
    /// The entries of the layer that hide something in the user's cache. Only folders that both have are searched.
    fn changes(&self) -> Vec<PathBuf> {
        let (mut changes, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in self.upper.join(&folder).read_dir().into_iter().flatten().flatten() {
                let (within, Ok(own)) = (folder.join(entry.file_name()), entry.file_type()) else { continue };
                match self.cache.join(&within).symlink_metadata() {
                    Ok(users) if users.is_dir() && own.is_dir() && !is_opaque(&entry.path()) => {
                        folders.push(within)
                    }
                    // A device is the kernel's mark for a deleted file.
                    Err(_) if !own.is_char_device() => {}
                    _ => changes.push(entry.path()),
                }
            }
        }
        changes
    }
}

/// Whether the folder was deleted and made again, so that it hides all that the user's folder holds.
fn is_opaque(folder: &Path) -> bool {
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut [0; 8]).is_ok()
}

/// Removes a file or a folder. Some tools, such as Go, make their cached folders read-only.
fn remove(path: &Path) -> io::Result<()> {
    let allow_writes = |folder: &Path| drop(fs::set_permissions(folder, Permissions::from_mode(0o700)));
    path.parent().into_iter().for_each(allow_writes);
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    let all = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    all.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()))
        .for_each(|it| allow_writes(it.path()));
    fs::remove_dir_all(path)
}

/// The caches that get a layer.
fn caches(policy: &Policy, access: &Access) -> Vec<PathBuf> {
    if !policy.has_caches() {
        return Vec::new();
    }
    let tools = TOOLS.iter().filter_map(|tool| Some((tool.folder(policy)?, tool.caches)));
    let of_tools = tools
        .flat_map(|(folder, caches)| caches.iter().map(move |cache| (folder.clone(), folder.join(cache))));
    let mut listed = policy.sandbox().caches.clone();
    for (folder, cache) in of_tools {
        // A layer needs a folder to lie over. Only a tool that the user has used gets one made, and `.cache`, which many
        // programs expect.
        if folder.is_dir() || folder.ends_with(".cache") {
            let _ = fs::create_dir(&cache);
        }
        listed.push(cache);
    }
    let mut caches = Vec::from_iter(real(listed).filter(|cache| cache.is_dir()));
    // A layer over a folder that commands may really change would swallow their work.
    let others = Vec::from_iter(access.writable.iter().chain(&access.private));
    caches.retain(|cache| !others.iter().any(|other| other.starts_with(cache) || cache.starts_with(other)));
    caches.retain(|cache| !access.closed.iter().any(|store| cache.starts_with(store)));
    caches.sort();
    caches.dedup_by(|inner, outer| inner.starts_with(outer));
    caches
}
