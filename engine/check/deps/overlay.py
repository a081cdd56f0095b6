# Makes a virtual environment that sees this interpreter's packages without owning
# them, so that pip installs beside them, and in which every editable install of the
# user's checkout leads to the tree instead.
import sys

sys.path[:] = [entry for entry in sys.path if entry]  # The working folder is not to be imported.
import importlib.util, os, re, site, sysconfig, venv
from pathlib import Path

required, checkout, tree, home, *projects = sys.argv[1:]
if required and not importlib.util.find_spec(required):
    sys.exit(1)


def within(path, folder):
    return path == folder or path.startswith(folder + os.sep)


def own(path):
    real = os.path.realpath(path)
    if within(real, checkout) and not within(real, os.path.realpath(sys.prefix)):
        return tree + real[len(checkout):]
    return path


def own_strings(source):
    return re.sub(r"""(?<=['"])/[^'"\n]+(?=['"])""", lambda found: own(found[0]), source)


def read(file):
    return file.read_text(encoding="utf-8-sig", errors="surrogateescape")


def write(file, text):
    file.write_text(text, encoding="utf-8", errors="surrogateescape")


venv.EnvBuilder(symlinks=True).create(home)
packages = next(Path(home).glob("lib/*/site-packages"))
outer = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
outer = [Path(folder) for folder in outer + site.getsitepackages() if os.path.isdir(folder)]

# The tree comes first, which also covers a project that was installed as a copy.
lines = []
for project in projects:
    source = Path(tree, project, "src")
    lines.append(str(source if source.is_dir() and not (source / "__init__.py").exists() else source.parent))
lines += map(str, outer)
for folder in outer:
    for file in sorted(folder.glob("*.pth")):
        for line in read(file).splitlines():
            if line.startswith(("import ", "import\t")):
                lines.append(own_strings(line))
            elif line.strip() and not line.startswith("#"):
                lines.append(own(os.path.join(folder, line.rstrip())))
    for finder in folder.glob("_*.py"):
        if own_strings(read(finder)) != read(finder):
            write(packages / finder.name, own_strings(read(finder)))
write(packages / "keel.pth", "\n".join(lines) + "\n")

# Scripts such as pytest and pip must start this environment's interpreter.
python = os.path.join(home, "bin", "python")
launch = "#!/bin/sh\n'''exec' \"%s\" \"$0\" \"$@\"\n' '''\n" % python
folders = [os.path.join(site.getuserbase(), "bin")] if site.ENABLE_USER_SITE else []
for folder in folders + [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]:
    for script in Path(folder).glob("*"):
        copy = Path(home, "bin", script.name)
        if os.path.lexists(copy) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            header = re.match(rb"#!(/bin/sh\n'''exec'.*python.*\n' '''|/\S*python[\d.]*)\n", file.read(1024))
        if header and b"sys.exit(" in script.read_bytes()[:1024]:
            copy.write_bytes(os.fsencode(launch) + script.read_bytes()[header.end():])
            copy.chmod(0o755)
        elif sys.prefix != sys.base_prefix:
            copy.symlink_to(script)
