//! Writes the table of a sandbox's mounts, in the form of `fstab`, so that one run of `mount` makes them all.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};

use super::sockets;
use crate::workspace::sandbox::Policy;
use crate::workspace::sandbox::caches::{Layer, Mirrors};
use crate::workspace::sandbox::policy::{Access, real};

/// The sandbox gets its own of these, or cannot change them in any case.
const LEFT_AS_THEY_ARE: [&str; 4] = ["/proc", "/sys", "/dev/pts", "/dev/shm"];

/// The mounts of one sandbox.
#[derive(Debug)]
pub(super) struct Mounts {
    /// The file that holds the table.
    pub(super) table: PathBuf,
    pub(super) layer: Layer,
    /// The repository's folder of hooks, which is mounted read-only.
    pub(super) frozen_hooks: Option<PathBuf>,
    writable: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    /// The paths that something empty is mounted over.
    covered: Vec<PathBuf>,
}

/// One of the mounts that this process sees.
struct Existing {
    path: PathBuf,
    is_read_only: bool,
    /// Options such as `,nosuid`, which a user namespace may not take away and so must repeat.
    locked_options: String,
}

#[derive(Default)]
struct Table(Vec<u8>);

impl Mounts {
    /// Writes the table into `folder`, which commands cannot change.
    pub(super) fn plan(policy: &Policy, access: &Access, folder: &Path) -> io::Result<Self> {
        let (mut table, existing) = (Table::default(), existing()?);
        let layer = Layer::take(policy, access, &folder.join("layer"))?;
        for overlay in &layer.overlays {
            let mut options = OsString::from("userxattr");
            for (key, path) in
                [("lowerdir", &overlay.cache), ("upperdir", &overlay.upper), ("workdir", &overlay.work)]
            {
                options.extend([format!(",{key}=").as_ref(), path.as_os_str()]);
            }
            table.add("layer", &overlay.cache, "overlay", options);
        }
        table.add("shm", Path::new("/dev/shm"), "tmpfs", "mode=1777,nosuid,nodev");
        table.add("pts", Path::new("/dev/pts"), "devpts", "newinstance,ptmxmode=0666,mode=620");

        // Each writable path becomes a mount of its own, so that it stays writable when the one that holds it does not.
        let mut writable =
            Vec::from_iter(access.writable.iter().filter(|path| path.is_dir() || path.is_file()).cloned());
        // The mirrors serve the tools whose caches get no layer.
        writable.extend(
            Some(Mirrors::folder_of(policy))
                .filter(|mirror| policy.has_caches() && fs::create_dir_all(mirror).is_ok()),
        );
        writable.sort();
        writable.dedup_by(|inner, outer| inner.starts_with(outer));
        writable.iter().for_each(|path| table.add(path, path, "none", "rbind"));

        let make_read_only = |table: &mut Table, path: &Path| {
            let holder = existing.iter().filter(|mount| path.starts_with(&mount.path));
            let holder = holder.max_by_key(|mount| mount.path.as_os_str().len());
            let options = format!("remount,bind,ro{}", holder.map_or("", |mount| &mount.locked_options));
            // `mount` skips a line for the root, unless it is spelt in another way.
            table.add("none", if path == Path::new("/") { Path::new("/.") } else { path }, "none", options);
        };
        let is_folder = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
        let frozen_hooks = access.git_folder.as_ref().map(|git| git.join("hooks")).filter(is_folder);
        if let Some((git, hooks)) = access.git_folder.as_ref().zip(frozen_hooks.as_ref()) {
            // A mount point cannot be renamed, so a command cannot put another `.git` in its place.
            table.add(git, git, "none", "rbind");
            table.add(hooks, hooks, "none", "bind");
            make_read_only(&mut table, hooks);
        }

        let caches = Vec::from_iter(layer.overlays.iter().map(|overlay| overlay.cache.as_path()));
        let left = LEFT_AS_THEY_ARE.iter().map(Path::new).chain(writable.iter().map(PathBuf::as_path));
        let left = Vec::from_iter(left.chain(caches.iter().copied()));
        let changed = existing
            .iter()
            .filter(|it| !it.is_read_only && !left.iter().any(|path| it.path.starts_with(path)));
        let mut read_only = Vec::from_iter(changed.map(|mount| mount.path.clone()));
        read_only.iter().for_each(|path| make_read_only(&mut table, path));
        // Only the mounts that matter most are verified, because looking at a dead network mount would hang.
        let important = [Some(Path::new("/")), policy.sandbox().user_folder.as_deref(), Some(&policy.home)];
        read_only.retain(|mount| important.iter().flatten().any(|path| path.starts_with(mount)));
        read_only.extend(frozen_hooks.clone());

        // Landlock cannot close a path within a writable one, or hide the names in a folder.
        let in_caches =
            access.closed.iter().filter(|path| caches.iter().any(|cache| path.starts_with(cache)));
        let mut covered = Vec::from_iter(real(in_caches.chain(&access.private)));
        covered.extend(sockets::to_cover(policy, &access.writable));
        covered.retain(|path| !folder.starts_with(path));
        covered.sort();
        covered.dedup_by(|inner, outer| inner.starts_with(outer));
        for (number, path) in covered.iter().enumerate() {
            let open = writable.iter().chain(&access.readable);
            table.cover(path, &folder.join(format!("cover-{number}")), open)?;
        }

        let file = folder.join("mounts");
        fs::write(&file, table.0)?;
        Ok(Self { table: file, layer, frozen_hooks, writable, read_only, covered })
    }

    /// Checks the result, since `mount` goes on after a line that fails. `root` is where this process sees the
    /// sandbox's root. A cache whose layer could not be mounted is dropped from the list; any other failure is an error.
    pub(super) fn verify(&mut self, root: &Path) -> Result<bool, String> {
        let inside = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        let is_read_only =
            |path: &Path| statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY));
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_replaced = |path: &Path| identity(&inside(path)) != identity(path);
        let is_covered = |path: &Path| self.covered.iter().any(|cover| path.starts_with(cover));
        let failed = (self.read_only.iter().find(|path| !is_covered(path) && !is_read_only(&inside(path))))
            .or(self
                .writable
                .iter()
                .find(|path| is_replaced(path) || is_read_only(&inside(path)) != is_read_only(path)))
            .or(self.covered.iter().find(|path| !is_replaced(path)));
        if let Some(path) = failed {
            return Err(format!("{} could not be mounted", path.display()));
        }
        let wanted = self.layer.overlays.len();
        self.layer.overlays.retain(|overlay| is_replaced(&overlay.cache));
        Ok(self.layer.overlays.len() == wanted)
    }
}

impl Table {
    fn add(&mut self, source: impl AsRef<OsStr>, target: &Path, kind: &str, options: impl AsRef<OsStr>) {
        for field in [source.as_ref(), target.as_os_str(), kind.as_ref(), options.as_ref()] {
            for byte in field.as_bytes() {
                match byte {
                    ..=b' ' | b'\\' | b'#' => self.0.extend(format!("\\{byte:03o}").bytes()),
                    _ => self.0.push(*byte),
                }
            }
            self.0.push(b' ');
        }
        self.0.extend(b"0 0\n");
    }

    /// Mounts `stand_in` over `path`, with nothing in it but the `open` paths that lie under `path`.
    fn cover<'a>(
        &mut self,
        path: &Path,
        stand_in: &Path,
        open: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        let make_like = |original: &Path, new: &Path| match original.is_dir() {
            true => fs::create_dir_all(new),
            false => new.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(new, "")),
        };
        make_like(path, stand_in)?;
        for (original, within) in open.filter_map(|open| Some((open, open.strip_prefix(path).ok()?))) {
            make_like(original, &stand_in.join(within))?;
            self.add(original, &stand_in.join(within), "none", "rbind");
        }
        self.add(stand_in, path, "none", "rbind");
        Ok(())
    }
}

/// Lists the mounts that this process sees, without those that a later one hides.
fn existing() -> io::Result<Vec<Existing>> {
    let mut mounts = Vec::<Existing>::new();
    for line in fs::read("/proc/self/mountinfo")?.split(|byte| *byte == b'\n') {
        let mut fields = line.split(|byte| *byte == b' ').skip(4);
        let (Some(path), Some(options)) = (fields.next(), fields.next()) else { continue };
        // Changing an automatic mount point would set off its mount.
        if fields.skip_while(|field| *field != b"-").nth(1) == Some(b"autofs") {
            continue;
        }
        let (path, options) = (unescape(path), String::from_utf8_lossy(options));
        let is_locked = |option: &&str| option.starts_with("no") || option.ends_with("atime");
        let mut locked_options: String =
            options.split(',').filter(is_locked).flat_map(|it| [",", it]).collect();
        if !options.contains("relatime") && !options.contains("noatime") {
            locked_options += ",strictatime";
        }
        mounts.retain(|earlier| earlier.path != path);
        mounts.push(Existing { path, is_read_only: options.starts_with("ro"), locked_options });
    }
    Ok(mounts)
}

/// The kernel writes a space, a tab, a line break and a backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
