"""Writes frozen files into a snapshot.

A snapshot is a small repository of its own, which borrows the objects of the real one. Git writes the files there with
none of the user's settings, so `core.autocrlf` or a filter that is set up later cannot change them, and every clone
gets the same bytes. A logger that asks git for the commit is told that of the freeze.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..errors import NotNowError, listed
from ..evidence.formats import sha256
from .code import Code, Entries, git_folders, tree_entries, with_all_objects
from .digests import Digest
from .git import FILE, LINK, Git, GitError, join_lines, join_with_nul, run_git, split_at_nul
from .worktree import digest_at

LARGE = 8 << 20
"""A tracked file of this many bytes is not copied, as long as the work tree has it as frozen."""
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
}
_CONFIG = """\
[core]
repositoryformatversion = 1
attributesFile = {nowhere}
fsync = none
[extensions]
objectFormat = {hash}
[status]
showUntrackedFiles = no
[gc]
auto = 0
"""


def remove(place: Path) -> None:
    """Removes a file, a link or a folder, if it is there. A link is not followed."""
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)


class Checkout:
    """Writes the files of one `Code`, into any number of snapshots."""

    def __init__(self, git: Git, code: Code) -> None:
        self.git = git
        self.code = code
        self.lost: set[str] = set(code.lost_submodules)
        """The paths whose frozen content has turned out not to be in this clone."""
        self.inexact: set[str] = set()
        """Those, and the files that could be written only in the form in which git stores them."""
        self.shares = True
        """Whether large files are links into the work tree. Once one has changed under a run, they are copied."""
        self._blob_sizes: dict[str, int] = {}

    @cached_property
    def recipes(self) -> Entries:
        """For each tracked file, all that decides its content. A file is written again if this differs."""
        recipes = dict(self.code.entries)
        for hashes in (self.code.bound, self.code.filtered):
            recipes.update({path: f"{recipes[path]} {sha}" for path, sha in hashes.items() if sha and path in recipes})
        return recipes

    def is_current(self, root: Path) -> bool:
        """Whether a snapshot's own repository still names the commit of the freeze."""
        with suppress(OSError):
            return (root / ".git/HEAD").read_bytes() == self._head
        return False

    def write(self, root: Path, paths: Collection[str], links: Collection[str]) -> None:
        """Writes these files, whose folders are there. `links` are the large files that the snapshot has already.

        The snapshot's repository is made anew, since a run could have edited its settings.
        """
        self._make_repository(root)
        entries = {path: self.code.entries[path] for path in paths}
        sizes = self._sizes(entries)
        shared = {path for path in entries if sizes.get(path, 0) >= LARGE and self._share_large(root, path)}
        wanted = {path: entry for path, entry in entries.items() if path in sizes and path not in shared}
        missing = [path for path in entries if path not in sizes]
        self.lost.update(path for path in missing if path not in self.code.bound)
        wanted |= self._stand_ins(missing)
        self._check_out(root, wanted)

        for path, entry in entries.items():
            if entry.startswith(LINK):
                self._keep_destination(root, path)
        lacking = [path for path in self._known_by_hash(root, entries) if not self._put_right(root, path)]
        self.lost.update(path for path in lacking if path in self.code.filtered and _is_pointer(root / path))
        self.inexact.update(missing, lacking)
        lacking_bound = [self.code.from_study(path) for path in lacking if self.code.bound.get(path)]
        if lacking_bound:
            message = f"The frozen content of {listed(lacking_bound, 4)} is not here."
            raise NotNowError("code-lost", message, "Fetch the branch that has it, or run `git lfs fetch --all`.")
        self._look_clean(root, [*links, *shared])

    # The snapshot's own repository

    @property
    def _head(self) -> bytes:
        return f"{self.code.commit or 'ref: refs/heads/main'}\n".encode()

    @cached_property
    def _repository_files(self) -> dict[str, bytes]:
        """All that git needs in `.git`. The tags are for `git describe`."""
        is_sha256 = len(self.code.commit) == 64
        stores = [os.fsencode(folder / "objects") + b"\n" for folder in git_folders(self.git)]
        return {
            "config": _CONFIG.format(nowhere=os.devnull, hash="sha256" if is_sha256 else "sha1").encode(),
            "objects/info/alternates": b"".join(stores),
            "packed-refs": self.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"),
            "HEAD": self._head,
        }

    def _make_repository(self, root: Path) -> None:
        remove(root / ".git")
        (root / ".git/objects/info").mkdir(parents=True)
        (root / ".git/refs").mkdir()
        for name, content in self._repository_files.items():
            (root / ".git" / name).write_bytes(content)

    def _in_snapshot(self, root: Path, *words: str, feed: bytes | None = None) -> bytes:
        return run_git(root, "--git-dir=.git", *words, feed=feed, variables=_NO_SETTINGS)

    def _check_out(self, root: Path, entries: Entries) -> None:
        """Git reads the frozen .gitattributes files from the index, so they are always in it."""
        if entries:
            index = [f"{entry}\t{path}" for path, entry in (self.attributes | entries).items()]
            self._in_snapshot(root, "update-index", "-z", "--index-info", feed=join_with_nul(index))
            self._in_snapshot(root, "checkout-index", "--force", "-z", "--stdin", feed=join_with_nul(entries))

    @cached_property
    def attributes(self) -> Entries:
        """The frozen .gitattributes files, which have a say in the bytes of all others."""
        return {path: entry for path, entry in self.code.entries.items() if path.endswith(".gitattributes")}

    def _look_clean(self, root: Path, links: Collection[str]) -> None:
        """Has `git status` in the snapshot compare with the commit, and pass over what is linked or filtered."""
        if not self.code.commit:
            return
        self._in_snapshot(root, "read-tree", self.code.commit)
        passed_over = [path for path in (*self.code.filtered, *links) if path in self._committed]
        passed_over += self._evidence
        if passed_over:
            self._in_snapshot(root, "update-index", "--skip-worktree", "-z", "--stdin", feed=join_with_nul(passed_over))

    @cached_property
    def _committed(self) -> Entries:
        return tree_entries(self.git, self.code.commit)

    @cached_property
    def _evidence(self) -> list[str]:
        return list(tree_entries(self.git, self.code.commit, f"{self.code.folder}gates"))

    # Content that does not come straight from git

    def _sizes(self, entries: Entries) -> dict[str, int]:
        """The size of each of these files whose content this clone holds."""
        blobs = {path: entry.partition(" ")[2] for path, entry in entries.items()}
        unknown = [blob for blob in set(blobs.values()) if blob not in self._blob_sizes and blob.isalnum()]
        if unknown:
            request = join_lines(unknown)
            words = ("cat-file", "--batch-check", "--buffer")
            for line in run_git(self.git.top, *words, feed=request, variables=with_all_objects(self.git)).splitlines():
                blob, kind, *size = line.decode().split()
                if kind == "blob":
                    self._blob_sizes[blob] = int(size[0])
        return {path: self._blob_sizes[blob] for path, blob in blobs.items() if blob in self._blob_sizes}

    def _share_large(self, root: Path, path: str) -> bool:
        """Links a large file to the work tree's, if that has the frozen content."""
        place = self.code.place_now(self.git, path)
        if not self.shares or place.is_symlink() or not place.is_file():
            return False
        blob = self.git("hash-object", "--no-filters", "--", str(place)).decode().strip()
        if blob != self.code.entries[path].partition(" ")[2]:
            return False
        (root / path).symlink_to(place)
        return True

    def _stand_ins(self, paths: Collection[str]) -> Entries:
        """The files that are run, with a disclosure, in place of those whose frozen content is gone."""
        unbound = [path for path in paths if path not in self.code.bound]
        if not unbound or not self.code.stand_ins:
            return {}
        committed = tree_entries(self.git, self.code.stand_ins)
        names = {path: self.code.place_now(self.git, path).relative_to(self.git.top).as_posix() for path in unbound}
        entries = {path: committed[name] for path, name in names.items() if name in committed}
        return {path: entries[path] for path in self._sizes(entries)}

    def _keep_destination(self, root: Path, path: str) -> None:
        """A tracked link that leaves the repository leads where it did. One into it leads to frozen files."""
        link = root / path
        if not link.is_symlink():
            return
        target = os.readlink(link)
        destination = Path(os.path.normpath(self.git.top / os.path.dirname(path) / target))
        if destination.is_relative_to(self.git.top):
            if not os.path.isabs(target):
                return
            destination = root / destination.relative_to(self.git.top)
        link.unlink()
        link.symlink_to(destination)

    def _known_by_hash(self, root: Path, entries: Entries) -> list[str]:
        """The files whose content a SHA-256 fixes: the bound, the filtered, and those that came as an LFS pointer."""
        paths = {path for path in entries if self.code.bound.get(path) or path in self.code.filtered}
        if self.attributes:
            feed = join_with_nul(entries)
            fields = split_at_nul(
                self._in_snapshot(root, "check-attr", "--cached", "-z", "--stdin", "filter", feed=feed)
            )
            paths.update(path for path, value in zip(fields[0::3], fields[2::3], strict=True) if value == "lfs")
        return sorted(path for path in paths if not entries[path].startswith(LINK))

    def digest(self, place: Path, path: str) -> Digest | None:
        """Hashes a file as the freeze hashed `path`."""
        return digest_at(place, binary=path in self.code.binary or not self.code.bound.get(path))

    def _put_right(self, root: Path, path: str) -> bool:
        """Gives a file the content that its hash demands, from the work tree, Git LFS or git's filter."""
        target = root / path
        written = self.digest(target, path)
        sha = self.code.bound.get(path) or self.code.filtered.get(path) or (written.sha if written else "")

        def is_right(digest: Digest | None) -> bool:
            return digest is not None and digest.sha == sha and not digest.pointer

        if is_right(written):
            return True
        place = self.code.place_now(self.git, path)
        stores = [folder / "lfs/objects" / sha[:2] / sha[2:4] / sha for folder in self._git_folders if sha.isalnum()]
        for source in (place, *stores):
            if not is_right(self.digest(source, path)):
                continue
            target.unlink(missing_ok=True)
            if source == place and self.shares and source.stat().st_size >= LARGE:
                target.symlink_to(source)
                return True
            shutil.copyfile(source, target)
            target.chmod(0o644 if self.code.entries[path].startswith(FILE) else 0o755)
            return is_right(self.digest(target, path))
        if written is None or written.pointer or target.is_symlink():
            return False
        return self._apply_filter(target, path) and is_right(self.digest(target, path))

    @cached_property
    def _git_folders(self) -> list[Path]:
        return git_folders(self.git)

    def _apply_filter(self, target: Path, path: str) -> bool:
        """Runs the user's own filter, such as one that decrypts. Only the frozen content is accepted."""
        try:
            content = self.git("cat-file", "--filters", f"--path={path}", self.code.entries[path].partition(" ")[2])
        except GitError:
            return False
        if sha256(content) != self.code.filtered.get(path):
            return False
        target.write_bytes(content)
        return True


def _is_pointer(place: Path) -> bool:
    digest = digest_at(place, binary=True)
    return digest is not None and digest.pointer
