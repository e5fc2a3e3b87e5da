"""A LAN in network namespaces: hosts with sshd and throw-away keys, a launcher, a bridge, and no route out.

The namespaces have no names. Each is held by a process that ends when its pipe from this one closes, and that takes
all else in the namespace with it. So nothing is left, however this process ends.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

PACKAGES = {
    "/usr/sbin/sshd": "openssh-server",
    "ssh": "openssh-client",
    "nft": "nftables",
    "ip": "iproute2",
    "unshare": "util-linux",
}
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def obstacle():
    """Why this machine cannot make such a LAN, or None."""
    if sys.platform != "linux" or os.geteuid():
        return "the test hosts are network namespaces, which need Linux and root"
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        return f"the test hosts need these packages: {' '.join(missing)}"
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        return "this root may not make namespaces"
    return None


class Machine:
    def __init__(self, name, address, folder):
        self.name, self.address = name, address
        self.tmp = folder / name
        self.tmp.mkdir()
        self._holder = subprocess.Popen(
            [*UNSHARE, "sh", "-c", 'echo; while read -r line; do eval "$line"; echo $?; done'],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self._namespace = Path(f"/proc/{self.pid}/ns/net").readlink()
        self.enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        self.shell("ip link set lo up")

    def shell(self, line):
        print(f"{{ {line}; }} >&2 </dev/null", file=self._holder.stdin, flush=True)
        assert self._holder.stdout.readline() == "0\n", line

    def output(self, *command):
        return subprocess.run([*self.enter, *command], check=True, capture_output=True, text=True).stdout

    def processes(self):
        """All that run here, but for sshd and what holds the namespace."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                here = Path(f"/proc/{process.pid}/ns/net").readlink() == self._namespace
                if here and self.pid not in (process.pid, process.ppid()) and not process.name().startswith("sshd"):
                    found.append(process)
        return found

    def ports(self):
        """Every TCP and UDP address that is listened on, but for sshd's."""
        addresses = [line.split()[4] for line in self.output("ss", "-Hltun").splitlines()]
        return [address for address in addresses if address != f"{self.address}:22"]

    def leftovers(self):
        return [*self.processes(), *self.ports(), *self.tmp.iterdir()]

    def drop(self, rule=""):
        """Drop the incoming and outgoing packets that match an nftables rule."""
        for hook in "input", "output":
            chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rule} drop; }}"
            self.output("nft", f"table inet cut {{ {chain}; }}")

    def power_off(self):
        self._holder.stdin.close()
        self._holder.wait()
        self._holder.stdout.close()


class Lan:
    """Hosts a, b, c and so on. The launcher's folder, `home`, is hidden from them."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        self._stack = contextlib.ExitStack()

    def build(self, hosts=3):
        folder = self.folder
        self._switch = self._machine("switch", None)
        self._switch.shell("ip link add bridge0 type bridge && ip link set bridge0 up")
        self.launcher = self._plug("launcher", "10.77.0.1")
        self.hosts = [self._plug(chr(ord("a") + at), f"10.77.0.{at + 2}") for at in range(hosts)]
        for key in "host_key", "user_key":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"10.77.0.* {(folder / 'host_key.pub').read_text()}")
        self.ssh_config = folder / "ssh_config"
        self.ssh_config.write_text(
            "".join(f"Host {host.name}\n  HostName {host.address}\n" for host in self.hosts)
            + f"Host *\n  IdentityFile {folder}/user_key\n  IdentitiesOnly yes\n  IdentityAgent none\n"
            + f"  UserKnownHostsFile {folder}/known_hosts\n  UpdateHostKeys no\n"
        )
        for host in self.hosts:
            self._start_sshd(host)

    def _machine(self, name, address):
        machine = Machine(name, address, self.folder)
        self._stack.callback(machine.power_off)
        return machine

    def _plug(self, name, address):
        machine = self._machine(name, address)
        peer = "peer", "name", "eth0", "netns", str(machine.pid)
        self._switch.output("ip", "link", "add", f"to-{name}", "up", "master", "bridge0", "type", "veth", *peer)
        machine.shell(f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
        return machine

    def _start_sshd(self, host):
        config = self.folder / f"sshd_{host.name}"
        config.write_text(
            f"ListenAddress {host.address}\nHostKey {self.folder}/host_key\nPidFile /run/sshd.pid\nStrictModes no\n"
            f"AuthorizedKeysFile {self.folder}/user_key.pub\nPasswordAuthentication no\n"
            # An empty home, so that none of the real user's login scripts runs.
            f"SetEnv TMPDIR={host.tmp} HOME={self.home}\nPermitUserRC no\n"
        )
        # These mounts are the host's own.
        host.shell(f"mount -t tmpfs none {self.home} && mount -t tmpfs none /run && mkdir /run/sshd")
        host.shell(f"/usr/sbin/sshd -f {config} -E {self.folder}/{host.name}.log")
        host.shell("until test -s /run/sshd.pid; do sleep 0.01; done")

    def python_with(self, host, line):
        """A path for --remote-python that first runs a line of shell on one host, or with `None` on all."""
        address = host.address if host else ""
        path = self.folder / "the python"
        path.write_text(
            f'#!/bin/sh\ncase "$SSH_CONNECTION" in *"{address} 22") {line};; esac\n'
            f'exec {shlex.quote(sys.executable)} "$@"\n'
        )
        path.chmod(0o755)
        return str(path)

    def start(self, *arguments, hosts=None):
        """Start `gossiplab` on the launcher, with the options that spread it over the hosts."""
        hosts = ",".join(host.name for host in self.hosts) if hosts is None else hosts
        cluster = ["--hosts", hosts, "--ssh-config", self.ssh_config] if hosts else []
        process = subprocess.Popen(
            [*self.launcher.enter, sys.executable, "-m", "orchestrator", *map(str, arguments), *cluster],
            cwd=self.home,
            env=os.environ | {"TMPDIR": str(self.launcher.tmp), "XDG_CACHE_HOME": str(self.home / "cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def leftovers(self):
        return [thing for machine in (self.launcher, *self.hosts) for thing in machine.leftovers()]

    def close(self):
        self._stack.close()
