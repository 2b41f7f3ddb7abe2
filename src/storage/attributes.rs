//! Gives a file that is about to replace another what the file system knows of that other one.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};

/// Copies the owner, the group and the extended attributes, which on Linux include access control lists. It copies what
/// it can, and fails if anything is left. Set the permissions afterwards, since a change of owner clears some.
pub(crate) fn copy(from: &File, to: &File) -> io::Result<()> {
    let (old, new) = (from.metadata()?, to.metadata()?);
    let has_same_owner = (old.uid(), old.gid()) == (new.uid(), new.gid());
    let owned = if has_same_owner { Ok(()) } else { fchown(to, Some(old.uid()), Some(old.gid())) };
    owned.and(extended::copy(from, to))
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod extended {
    use std::collections::BTreeMap;

    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    use super::{File, io};

    /// Linux allows no longer value, and no longer list of names.
    const MAX_BYTES: usize = 64 << 10;
    /// These vouch for a file's old content, so the kernel itself drops or renews them at a write.
    const BOUND_TO_CONTENT: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];

    pub(super) fn copy(from: &File, to: &File) -> io::Result<()> {
        let (wanted, present) = (read(from)?, read(to)?);
        // A new file may have inherited an access control list from its folder.
        for name in present.keys().filter(|name| !wanted.contains_key(*name)) {
            fremovexattr(to, &name[..])?;
        }
        for (name, value) in wanted.iter().filter(|(name, value)| present.get(*name) != Some(*value)) {
            fsetxattr(to, &name[..], value, XattrFlags::empty())?;
        }
        Ok(())
    }

    fn read(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let (mut names, mut found) = (vec![0_u8; MAX_BYTES], BTreeMap::new());
        let length = match flistxattr(file, &mut names[..]) {
            Err(Errno::NOTSUP | Errno::NOSYS) => 0,
            listed => listed?,
        };
        for name in names[..length].split(|byte| *byte == 0) {
            if !name.is_empty() && !BOUND_TO_CONTENT.contains(&name) {
                let mut value = vec![0_u8; MAX_BYTES];
                let length = fgetxattr(file, name, &mut value[..])?;
                found.insert(name.to_vec(), value[..length].to_vec());
            }
        }
        Ok(found)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod extended {
    pub(super) fn copy(_: &super::File, _: &super::File) -> super::io::Result<()> {
        Ok(())
    }
}
