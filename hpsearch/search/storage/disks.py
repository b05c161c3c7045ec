"""Telling a network disk from a local one."""

import re
from pathlib import Path

import psutil  # type: ignore[import-untyped]

# Folders that a virtual machine shares with its host lack shared memory in the same way.
_NETWORK = re.compile(
    r"nfs\d*|cifs|smb\w*|afs|afpfs|ceph|glusterfs|lustre|gpfs|beegfs|panfs|wekafs|gfs2|ocfs2|"
    r"webdav|davfs|9p|virtiofs|vboxsf|drvfs|(mac|osx)?fuse(\.(?!.*overlay).*)?"
)


def is_on_network(path: Path) -> bool:
    place = path.resolve()
    # Of two mounts on one folder, the later hides the earlier.
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((mounts[folder] for folder in (place, *place.parents) if folder in mounts), "")
    return _NETWORK.fullmatch(kind) is not None
