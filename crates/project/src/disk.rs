//! Folders on a disk, and room there.

use std::io;
use std::path::Path;

pub use volery_store::is_disk_full as is_full;

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Waits until all that was written to the disk that holds `path` is on it. One call, where a
/// sync of each file would take minutes for a large tree.
pub fn sync(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(std::fs::File::open(path)?)?;
    #[cfg(not(target_os = "linux"))]
    path.metadata().map(|_| rustix::fs::sync())?;
    Ok(())
}

/// A number of bytes as a person reads it, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let (unit, shift) = match bytes {
        ..1024 => return format!("{bytes} B"),
        1024..0x10_0000 => ("KiB", 10),
        0x10_0000..0x4000_0000 => ("MiB", 20),
        _ => ("GiB", 30),
    };
    format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift))
}
