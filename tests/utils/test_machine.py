import pytest

from hpsearch.utils import machine

TWO_CARDS = "GPU 0: NVIDIA A100 (UUID: GPU-5d5b)\nGPU 1: NVIDIA A100 (UUID: GPU-77aa)\n"
PARTS = "  MIG 3g.20gb Device 0: (UUID: MIG-a1)\n  MIG 3g.20gb Device 1: (UUID: MIG-b2)\n"


@pytest.mark.parametrize(
    ("given", "gpus"),
    [
        ("3, 1,3", ["3", "1"]),
        ("GPU-8932f937-d72c,MIG-GPU-89/1/0", ["GPU-8932f937-d72c", "MIG-GPU-89/1/0"]),
        ("0,2,-1,1", ["0", "2"]),
        ("", []),
        ("NoDevFiles", []),
    ],
)
def test_the_visible_gpus_are_read_as_cuda_reads_them(monkeypatch, given, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert machine.gpus() == gpus


@pytest.mark.parametrize(
    ("listed", "status", "gpus"),
    [
        (TWO_CARDS, 0, ["0", "1"]),
        (TWO_CARDS + PARTS, 0, ["GPU-5d5b", "MIG-a1", "MIG-b2"]),
        ("NVIDIA-SMI has failed", 9, []),
    ],
)
def test_without_the_variable_nvidia_smi_is_asked(monkeypatch, tmp_path, listed, status, gpus):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.gpus() == []
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{listed}'; exit {status}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert machine.gpus() == gpus


@pytest.mark.parametrize(
    ("own", "files", "slurm", "cores"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100", "job/cpu.max": "550 100"}, "", 6),
        ("0::/job", {"job/cpu.max": "800 100"}, "3", 3),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "400"}, "", 4),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/a/cpu.cfs_quota_us": "-1"}, "4(x2)", 64),
    ],
)
def test_the_cores_keep_within_quotas(monkeypatch, tmp_path, own, files, slurm, cores):
    for name, text in (files | {"own": own, "cpu,cpuacct/a/cpu.cfs_period_us": "100"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    assert machine.cores() == cores
