"""Build the Dockerfile with buildah on a debootstrap base, so that no image registry is needed."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_LIBRARIES = "ca-certificates,libffi8,libsqlite3-0"
_CERTIFICATES = Path("etc/ssl/certs/ca-certificates.crt")
_ISOLATION_SCRIPT = """set -e
hostname "$1"
if [ "$2" != / ]; then mount -t proc proc "$2/proc"; mount --rbind /dev "$2/dev"; touch "$2/etc/hosts"; fi
mount --bind "$3" "$2/etc/hosts"
shift 3
exec "$@"
"""


class ContainerImage(NamedTuple):
    root: Path
    user: str
    working_directory: str
    environment: dict[str, str]
    entrypoint: list[str]
    health_check: list[str]

    def build_command_prefix(self, host_name: str, hosts: Path, environment: Mapping[str, str]) -> list[str]:
        """Return the prefix that runs a command inside the image, with only `environment` added to the image's."""
        variables = [f"{name}={value}" for name, value in {**self.environment, **environment}.items()]
        unshare_command = [
            "unshare",
            "--mount",
            "--uts",
            "sh",
            "-c",
            _ISOLATION_SCRIPT,
            "sh",
            host_name,
            str(self.root),
            str(hosts),
        ]
        chroot_command = ["chroot", f"--userspec={self.user}:{self.user}", str(self.root)]
        return [
            *unshare_command,
            *chroot_command,
            "env",
            "--ignore-environment",
            f"--chdir={self.working_directory}",
            *variables,
        ]

    def list_cache_files(self) -> set[Path]:
        """Return the compiled kernels, and the caches of the compound table and the catalogue."""
        directory = self.root / self.environment["NUMBA_CACHE_DIR"].lstrip("/")
        return {path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"}


def create_host_image() -> ContainerImage:
    """Describe this Python environment as an image, with the Dockerfile's entry point and health check."""
    lines = (ROOT / "Dockerfile").read_text().splitlines()

    def parse_instruction(prefix: str) -> list[str]:
        return list(json.loads(next(line for line in lines if line.startswith(prefix)).removeprefix(prefix)))

    environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    return ContainerImage(
        Path("/"), "0", "/", environment, parse_instruction("ENTRYPOINT"), ["CMD", *parse_instruction("    CMD")]
    )


def build_image(directory: Path, torch_build: str) -> ContainerImage:
    """Build and mount the image, keeping all of buildah's storage in `directory`."""
    buildah = ["buildah", f"--root={directory}/storage", f"--runroot={directory}/run", "--storage-driver=vfs"]

    def run_buildah(*arguments: str) -> str:
        return subprocess.run([*buildah, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    base = run_buildah("from", "scratch")
    volume_options = _bootstrap_base(Path(run_buildah("mount", base)))
    run_buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
    run_buildah("commit", "--quiet", "--rm", base, "localhost/base")
    options = [
        "--isolation=chroot",
        "--pull-never",
        "--format=docker",
        "--build-arg=BASE=localhost/base",
        f"--build-arg=TORCH={torch_build}",
        *volume_options,
    ]
    subprocess.run([*buildah, "build", *options, "--tag=localhost/hyperfill", str(ROOT)], check=True)
    config = json.loads(run_buildah("inspect", "--type=image", "localhost/hyperfill"))["Docker"]["config"]
    root = Path(run_buildah("mount", run_buildah("from", "--pull-never", "localhost/hyperfill")))
    environment = dict(variable.split("=", 1) for variable in config["Env"])
    health_check = config["Healthcheck"]["Test"]
    return ContainerImage(root, config["User"], config["WorkingDir"], environment, config["Entrypoint"], health_check)


def _bootstrap_base(root: Path) -> list[str]:
    """Install Debian with the host's Python and pip sources in `root`. Return extra options for `buildah build`."""
    command = ["debootstrap", "--variant=minbase", f"--include={_LIBRARIES}", "bookworm", str(root)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    python = Path(sys.base_prefix).resolve()  # Debian's Python is too old
    shutil.copytree(python, root / python.relative_to("/"), symlinks=True, dirs_exist_ok=True)
    for name in "python", "python3":
        (root / "usr/local/bin" / name).symlink_to(python / "bin/python3")
    shutil.copy("/" / _CERTIFICATES, root / _CERTIFICATES)
    settings = {"cert": f"/{_CERTIFICATES}", "index-url": os.getenv("PIP_INDEX_URL")}
    settings["find-links"] = wheels = os.getenv("PIP_FIND_LINKS")
    lines = "".join(f"{name} = {value}\n" for name, value in settings.items() if value)
    (root / "etc/pip.conf").write_text(f"[global]\n{lines}")
    return [f"--volume={wheels}:{wheels}:ro"] if wheels and Path(wheels).is_dir() else []
