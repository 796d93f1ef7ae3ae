"""Wraps the binary that scripts/dist has built for npm, PyPI, MCP bundles and the MCP registry.

packages.py wrap FOLDER      adds the npm tarballs, the wheel and the .mcpb of the binary there
packages.py registry FOLDER  adds server.json, which lists every .mcpb there

The registry names a server after its repository, which is taken from GITHUB_REPOSITORY.
"""

import base64
import hashlib
import io
import json
import os
import re
import sys
import tarfile
import zipfile
from pathlib import Path

NAME = "adaptive-pg-mcp"
SUMMARY = "PostgreSQL for AI agents, with capped reads and writes, a diff of each write, and undo"
LICENCE = "Apache-2.0"
VARIABLE = "AGENT_DSN"
ARGUMENTS = ["serve", "-dsn-env", VARIABLE]
REPOSITORY = os.environ.get("GITHUB_REPOSITORY", f"OWNER/{NAME}")
REGISTRY_NAME = f"io.github.{REPOSITORY}"

# For each target: Node's platform and processor, and the wheel's platform tags. A static binary
# runs with any C library.
TARGETS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64", "manylinux_2_17_x86_64.musllinux_1_1_x86_64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64", "manylinux_2_17_aarch64.musllinux_1_1_aarch64"),
    "x86_64-apple-darwin": ("darwin", "x64", "macosx_10_12_x86_64"),
    "aarch64-apple-darwin": ("darwin", "arm64", "macosx_11_0_arm64"),
    "x86_64-pc-windows-msvc": ("win32", "x64", "win_amd64"),
    "aarch64-pc-windows-msvc": ("win32", "arm64", "win_arm64"),
}

Files = dict[str, bytes]


def wrap(folder: Path) -> None:
    release = next(path for path in folder.iterdir() if path.is_dir())
    version, target = version_and_target(release.name)
    if target not in TARGETS:
        sys.exit(f"error: there are no packages for {target}; scripts/dist builds the binary alone")
    system, processor, tags = TARGETS[target]
    program = NAME + (".exe" if system == "win32" else "")
    paths = sorted(path for path in release.rglob("*") if path.is_file())
    files = {path.relative_to(release).as_posix(): path.read_bytes() for path in paths}

    about = {"version": version, "description": SUMMARY, "license": LICENCE}
    holder = f"{NAME}-{system}-{processor}"
    platform = {"name": holder, **about, "os": [system], "cpu": [processor]}
    write_tar(folder / f"{holder}-{version}.tgz", {"package.json": as_json(platform), **files})
    holders = {f"{NAME}-{system}-{processor}": version for system, processor, _ in TARGETS.values()}
    launcher = {
        "name": NAME,
        **about,
        "mcpName": REGISTRY_NAME,
        "bin": {NAME: "launcher.mjs"},
        "engines": {"node": ">=18"},
        "optionalDependencies": holders,
    }
    write_tar(
        folder / f"{NAME}-{version}.tgz",
        {
            "package.json": as_json(launcher),
            "launcher.mjs": Path(__file__).with_name("launcher.mjs").read_bytes(),
            **{name: files[name] for name in ["README.md", "LICENSE"]},
        },
    )
    write_wheel(folder, version, tags, program, files)
    manifest = as_json(bundle_manifest(version, system, program))
    write_zip(folder / f"{release.name}.mcpb", {"manifest.json": manifest, **files})


def write_wheel(folder: Path, version: str, tags: str, program: str, release: Files) -> None:
    """The binary is the wheel's script, so no Python stands between it and the client."""
    stem = f"{NAME.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    metadata = (
        f"Metadata-Version: 2.4\nName: {NAME}\nVersion: {version}\nSummary: {SUMMARY}\n"
        f"License-Expression: {LICENCE}\nLicense-File: LICENSE\n"
        f"Description-Content-Type: text/markdown\n\n<!-- mcp-name: {REGISTRY_NAME} -->\n\n"
    )
    wheel = f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\n"
    wheel += "".join(f"Tag: py3-none-{tag}\n" for tag in tags.split("."))
    licences = {name: data for name, data in release.items() if name.lower().startswith("licen")}
    files = {
        f"{stem}.data/scripts/{program}": release[program],
        f"{info}/METADATA": metadata.encode() + release["README.md"],
        f"{info}/WHEEL": wheel.encode(),
        **{f"{info}/licenses/{name}": data for name, data in licences.items()},
    }
    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    write_zip(folder / f"{stem}-py3-none-{tags}.whl", files)


def bundle_manifest(version: str, system: str, program: str) -> object:
    start = ["${__dirname}/" + program, *ARGUMENTS, "-write=${user_config.write}"]
    if system != "win32":
        # Claude Desktop unpacks a bundle without its modes, so a script in it could not run either.
        start = ["/bin/sh", "-c", '[ -x "$0" ] || chmod u+x "$0"; exec "$0" "$@"', *start]
    return {
        "manifest_version": "0.3",
        "name": NAME,
        "version": version,
        "description": SUMMARY,
        "author": {"name": NAME},
        "license": LICENCE,
        "compatibility": {"platforms": [system]},
        "server": {
            "type": "binary",
            "entry_point": program,
            "mcp_config": {
                "command": start[0],
                "args": start[1:],
                "env": {VARIABLE: "${user_config.dsn}"},
            },
        },
        "user_config": {
            "dsn": {
                "type": "string",
                "title": "Connection string",
                "description": "As for psql, with a login that is no superuser",
                "required": True,
                "sensitive": True,
            },
            "write": {
                "type": "boolean",
                "title": "Allow changes",
                "description": "Adds the tools that change rows, up to 100 in one call",
                "default": False,
            },
        },
    }


def registry(folder: Path) -> None:
    bundles = sorted(folder.glob("*.mcpb"))
    version, _ = version_and_target(bundles[0].stem)
    transport = {"type": "stdio"}
    variable = {"name": VARIABLE, "description": "A connection string, as for psql"}
    installed = {
        "identifier": NAME,
        "version": version,
        "transport": transport,
        "packageArguments": [{"type": "positional", "value": word} for word in ARGUMENTS],
        "environmentVariables": [{**variable, "isRequired": True, "isSecret": True}],
    }
    packages: list[object] = [
        {"registryType": "npm", "runtimeHint": "npx", **installed},
        {"registryType": "pypi", "runtimeHint": "uvx", **installed},
    ]
    for bundle in bundles:
        url = f"https://github.com/{REPOSITORY}/releases/download/v{version}/{bundle.name}"
        digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
        entry = {"identifier": url, "fileSha256": digest, "transport": transport}
        packages.append({"registryType": "mcpb", **entry})
    schema = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
    server = {"$schema": schema, "name": REGISTRY_NAME, "description": SUMMARY, "version": version}
    (folder / "server.json").write_bytes(as_json({**server, "packages": packages}))


def version_and_target(release: str) -> tuple[str, str]:
    found = re.fullmatch(rf"{NAME}-([\d.]+)-(.+)", release)
    return (found[1], found[2]) if found else sys.exit(f"error: {release} is no release")


def as_json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def mode_of(name: str) -> int:
    return 0o755 if Path(name).stem in (NAME, "launcher") else 0o644


def write_tar(path: Path, files: Files) -> None:
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(data), mode_of(name)
            archive.addfile(member, io.BytesIO(data))


def write_zip(path: Path, files: Files) -> None:
    unix, regular_file = 3, 0o100000
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = unix, (regular_file | mode_of(name)) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    {"wrap": wrap, "registry": registry}[sys.argv[1]](Path(sys.argv[2]))
