"""Limits from control groups and `ulimit` are respected, and passing one gets advice that helps."""

import os
import subprocess
import sys

import pytest

import tallygram as tg
from tallygram.runtime import resources
from tallygram.runtime.resources import Resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
GB = 1 << 30
V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "21 1 8:1 / / rw - ext4  rw\n"
    "33 25 0:29 {0} /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
    "34 25 0:30 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "35 25 0:31 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
TREES = {
    "Slurm, version 1": (
        "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm/job_7\n0::/\n",
        V1.format("/"),
        {
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/slurm/job_7/memory.limit_in_bytes": GB,
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
            "memory/other/memory.limit_in_bytes": 1,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
        64,
    ),
    "docker --cpus 2, version 1": (
        "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n",
        V1.format("/docker/ab"),
        {
            "memory/memory.limit_in_bytes": GB,
            "cpu,cpuacct/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
        2,
    ),
    "docker --cpus 2, version 2": ("0::/\n", V2, {"memory.max": GB, "cpu.max": "200000 100000"}, 2),
    "systemd, with memory.high": (
        "0::/user.slice/a:b.scope\n",
        V2,
        {
            "user.slice/memory.max": 4 * GB,
            "user.slice/cpu.max": "250000 100000",
            "user.slice/a:b.scope/memory.max": "max",
            "user.slice/a:b.scope/memory.high": GB,
            "user.slice/a:b.scope/cpu.max": "max 100000",
        },
        3,
    ),
}


@pytest.mark.parametrize("tree", TREES)
def test_control_groups_set_the_defaults(tree, tmp_path, monkeypatch):
    groups, mounts, limits, threads = TREES[tree]
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in limits.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert min(resources._memory_limits(tmp_path)) == GB
    assert 0 < Resources().budget < GB // 2
    assert Resources().threads == threads


def test_a_system_without_control_groups_has_its_own_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    assert Resources().threads == len(os.sched_getaffinity(0))
    assert Resources().budget > 0


def test_available_memory_agrees_with_psutil(tmp_path, monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    assert resources.available_memory() == pytest.approx(psutil.virtual_memory().available, abs=GB)
    used = psutil.Process().memory_info()
    ours = [resources._bytes_in_proc("self/status", name) for name in ("VmRSS", "VmSize")]
    assert ours == pytest.approx([used.rss, used.vms], rel=0.1)


def limited(option, kilobytes, *arguments, **settings):
    command = ["sh", "-c", f'ulimit {option} {kilobytes}; exec "$@"', "-", sys.executable]
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=120, **settings
    )


@pytest.mark.parametrize("megabytes", [420, 520, 572])
def test_tuning_in_little_address_space_ends(names, tmp_path, megabytes):
    tg.tune(names, order=3)  # Compiles the kernels.
    tune = ("-m", "tallygram", "tune", names, "--order", 3, "-o", tmp_path / "m.tally")
    done = limited("-v", megabytes << 10, *tune)
    assert done.returncode == 0 or done.stderr.splitlines()[-1].startswith("error: out of memory")


def test_scratch_that_cannot_be_mapped_blames_the_limit_and_not_the_disk():
    script = "from tallygram.runtime.resources import *; Resources(1, '1M').empty(300 << 20, 'B')"
    done = limited("-v", 300 << 10, "-c", script, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    assert "LimitError: out of memory: `ulimit -v` allows 300 MB" in done.stderr
    assert "--memory" not in done.stderr


def test_full_scratch_space_names_only_what_the_command_has(names, tmp_path):
    model = tg.train(names)
    model.save(tmp_path / "m.tally")
    keep = ("-m", "tallygram", "filter", tmp_path / "m.tally", names, "--keep", 0.5)
    error = limited("-f", 8, *keep).stderr.splitlines()[-1]
    assert "cannot write scratch files" in error
    assert "TMPDIR" in error
    assert "--" not in error.partition("cannot write")[2]
